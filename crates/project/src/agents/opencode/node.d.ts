// The one function of Node's that the plugin uses, for the type checker.
declare module "node:child_process" {
  export function spawnSync(
    program: string,
    args: string[],
    options: { cwd: string; input: string; encoding: "utf8"; timeout: number },
  ): { status: number | null; stdout: string; stderr: string | null; error?: Error };
}
