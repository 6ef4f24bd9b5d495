//! The picture of `review` is the screen of a real run.

use std::fs;

use super::{is_updating, root};
use crate::{
    command::terminal::Terminal,
    support::{WITHOUT_AGENTS, World, require_program},
    turns::Session,
};

const SHOP: &str = r#"cat > cart.py <<'END'
from decimal import Decimal


def total(cart):
    """What the customer pays."""
    return sum(item.price * item.count for item in cart)


def is_empty(cart):
    return not cart


def shipping(cart):
    if total(cart) > 50:
        return Decimal(0)
    return Decimal("4.90")
END
sqlite3 shop.db "CREATE TABLE product (id integer PRIMARY KEY, name text, price real);
                 INSERT INTO product VALUES (1, 'tea', 3.5), (2, 'cake', 4.25)"
retake init --yes; retake hook install claude"#;

const DISCOUNT: &str = r#"sed -i -e 's/def total(cart)/def total(cart, discount=0)/' \
    -e 's/return sum(\(.*\))/return sum(\1) * (1 - discount)/' -e 's/> 50/> 500/' cart.py"#;

pub(super) fn it_shows_the_view_as_it_is() {
    require_program("sqlite3");
    let world = World::with(&format!("{WITHOUT_AGENTS}\n{SHOP}"));
    let claude = Session::claude(&world, "a");
    claude.turn("Write a README", &["echo Shop > README.md"]);
    world.sh("echo 'Call the bakery' > TODO");
    claude.prompt("Put everything on sale");
    claude.edit("cart.py", DISCOUNT);
    claude.bash("sqlite3 shop.db 'UPDATE product SET price = price / 2'");
    claude.stop();

    let terminal = Terminal::of_size(&world, 100, 34);
    terminal.enter("env -u NO_COLOR retake review");
    terminal.expect("Files and tables 1/");
    terminal.press("] ] Space [");
    terminal.expect("DROP");
    terminal.expect(">│ keep");
    let picture = anstyle_svg::Term::new()
        .palette(anstyle_svg::WIN10_CONSOLE)
        .min_width_px(860)
        .render_svg(&terminal.screen_with_styles());
    let path = root().join("docs/review.svg");
    if is_updating() {
        fs::write(&path, &picture).unwrap();
    }
    assert_eq!(fs::read_to_string(path).unwrap(), picture);
}
