//! An apply that first runs a command on its result.

use std::{fs::File, io, process::Stdio};

use retake_sandbox_core::{Error, ErrorKind, IoContext, PlanId, Result, text};

use super::{
    command::Command,
    scratch::{exit_code_in, with_scratch_plans},
};
use crate::{
    handle::PlanHandle,
    mask::mask_secrets,
    model::{ApplyOptions, Outcome, snapshots_in},
};

/// Applies `plan` if the shell command `check` passes on the merged result. No plan is locked while
/// that runs.
pub(crate) async fn apply_checked(
    plan: PlanHandle,
    check: String,
    options: ApplyOptions,
) -> Result<Outcome> {
    if check.trim().is_empty() {
        return Err(Error::new(ErrorKind::InvalidInput, "the check is empty")
            .with_hint("Give a shell command, such as `--check 'make test'`."));
    }
    let context = &plan.context;
    let checked = async {
        let (store, options_to_stage) = (context.store.clone(), options.clone());
        let (copy, dry_run, pin) = plan
            .locked(move |session| async move {
                let (copy, dry_run) = session.stage_check(options_to_stage).await?;
                // No checkpoint holds these states, and they are compared again afterwards.
                let targets = dry_run.inputs.iter().flat_map(|inputs| &inputs.present);
                let snapshots = snapshots_in(dry_run.work.iter().flatten().chain(targets));
                let pin = store.run(move |store| store.pin(&snapshots)).await?;
                Ok((copy, dry_run, pin))
            })
            .await?;
        run(&PlanHandle::new(context, copy), &plan.id, &check, &options).await?;
        Ok::<_, Error>((dry_run, pin))
    };
    let (dry_run, _pin) = with_scratch_plans(&plan, checked).await?;
    if options.dry_run {
        return Ok(dry_run);
    }
    plan.locked_with_retries(move |session| session.apply(options, Some(dry_run))).await
}

async fn run(
    copy: &PlanHandle,
    checked: &PlanId,
    check: &str,
    options: &ApplyOptions,
) -> Result<()> {
    let mut command =
        Command::new("sh").args(["-c", check]).stdin(Stdio::null()).stdout(io::stderr());
    if let Some(directory) = &options.check_near {
        command = command.near(directory);
    }
    if let Some(path) = &options.check_log {
        let open = || File::options().append(true).open(path).context("open", path);
        command = command.stdout(open()?).stderr(open()?);
    }
    let code = exit_code_in(copy, command).await?;
    if code == 0 {
        return Ok(());
    }
    let message = format!(
        "nothing was written: the check `{}` failed with code {code} on the merged result",
        text::escape(mask_secrets(check))
    );
    let from = options.into.as_ref().map(|it| format!(" --from {}", text::shell_word(it)));
    Err(Error::new(ErrorKind::CheckFailed, message).with_hint(format!(
        "The plan is still active. `retake plan update {checked}{}` gives its sandbox the same \
         merge, to mend it there.",
        from.unwrap_or_default()
    )))
}
