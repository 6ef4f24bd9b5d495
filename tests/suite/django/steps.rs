//! Thirty steps of an agent on a Django project, with the user's own edits between them.

pub(super) struct Step {
    /// What the user does just before it, if anything.
    pub(super) user: &'static str,
    pub(super) command: &'static str,
    /// Fails once the step is done, and succeeds once it has been reverted alone. It is empty if
    /// later steps build on this one.
    pub(super) is_reverted: &'static str,
}

const fn step(command: &'static str, is_reverted: &'static str) -> Step {
    Step { user: "", command, is_reverted }
}

const fn after(user: &'static str, step: Step) -> Step {
    Step { user, ..step }
}

pub(super) const STEPS: [Step; 30] = [
    step("python manage.py startapp shop", ""),
    step(r#"echo 'INSTALLED_APPS += ["shop"]' >> web/settings.py"#, ""),
    step(
        r"printf 'class Item(models.Model):\n    name = models.TextField()\n' >> shop/models.py",
        "",
    ),
    step("python manage.py makemigrations shop", ""),
    step("python manage.py migrate", ""),
    step("git add -A; git commit -qm 'Add the shop'", ""),
    after(
        "echo 'Buy milk' > TODO",
        step("sed -i 's/^TITLE = .*/TITLE = \"shop\"/' web/texts.py", "page | grep -q ^site"),
    ),
    step("sed -i 's/^FOOTER = .*/FOOTER = \"bye\"/' web/texts.py", "page | grep -q end$"),
    step(r#"orm 'Item.objects.create(name="tea")'"#, "! items | grep -q tea"),
    step(r#"orm 'Item.objects.create(name="cake")'"#, ""),
    step("echo 'KEY=second' > .env", "grep -q first .env"),
    after(
        "echo 'A note of mine' >> README",
        step("mkdir docs; echo guide > docs/guide.md; echo faq > docs/faq.md", ""),
    ),
    step("git add -A; git commit -qm 'Add the docs'", ""),
    step(
        "mkdir tools; echo 'n = 1' > tools/count.py; python -c 'import tools.count'",
        "[ ! -e tools ]",
    ),
    step(
        "sed -i 's/^DEBUG = True/DEBUG = 1/' web/settings.py",
        "grep -q '^DEBUG = True' web/settings.py",
    ),
    step("rm -rf docs", "[ -e docs/faq.md ]"),
    after(
        "echo 'Call back' >> TODO",
        step("python manage.py startapp blog; python -c 'import blog.apps'", "[ ! -e blog ]"),
    ),
    step(r#"orm 'Item.objects.filter(name="cake").update(name="pie")'"#, "items | grep -q cake"),
    step("git branch experiment", "[ -z \"$(git branch --list experiment)\" ]"),
    step("chmod -x manage.py", "[ -x manage.py ]"),
    step("git mv LICENSE COPYING", ""),
    step("git commit -qm 'Rename the licence'", ""),
    after(
        "sed -i 's/^MOTTO = .*/MOTTO = \"mine\"/' web/texts.py",
        step(
            "echo 'def test_nothing(): pass' >> shop/tests.py; python manage.py check",
            "! grep -q test_nothing shop/tests.py",
        ),
    ),
    step(
        "rm -rf .venv/lib/*/site-packages/django/contrib/flatpages",
        "python -c 'import django.contrib.flatpages'",
    ),
    step("python manage.py dumpdata shop > items.json", "[ ! -e items.json ]"),
    step("git tag v1", "[ -z \"$(git tag)\" ]"),
    step(
        r"printf 'class Order(models.Model):\n    total = models.IntegerField()\n' >> shop/models.py",
        "! grep -q Order shop/models.py",
    ),
    step("python manage.py makemigrations shop", "[ ! -e shop/migrations/0002_order.py ]"),
    after(
        "echo 'Pay rent' >> TODO",
        step("python manage.py migrate", "! sql 'SELECT * FROM shop_order'"),
    ),
    step("git add shop; git commit -qm 'Add orders'", "git log -1 --format=%s | grep -q Rename"),
];
