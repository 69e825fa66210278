"""Look at the fleet report in a browser."""

from playwright.sync_api import expect

PHONE = {"viewport": {"width": 380, "height": 700}}


def sticking_out(page, scope):
    """Return the elements that reach beyond the window, even within something that scrolls."""
    return page.eval_on_selector_all(
        f"{scope} :not(svg *)",
        "all => all.filter(e => e.getBoundingClientRect().right > innerWidth).map(e => e.outerHTML)",
    )


def open_host(page, name):
    """Click a host in the grid, and wait for its dialog."""
    page.click(f"#grid a[href='#host={name}']")
    expect(page.locator("dialog[open] h2")).to_have_text(name)
