"""Uses the page of a daemon with two projects for longer, and less gently."""

from browser import SHOTS, URL, launch, sh
from playwright.sync_api import Locator, Page, expect, sync_playwright


def section(page: Page, name: str) -> Locator:
    return page.get_by_role("region", name=name)


def button(scope: Page | Locator, name: str) -> Locator:
    return scope.get_by_role("button", name=name, exact=True)


def start_session(page: Page, name: str) -> None:
    page.get_by_label("Worktree name").fill(name)
    button(page, "Start session").click()


def sessions_end_one_at_a_time_and_say_how(page: Page) -> None:
    for name in ["first", "second"]:
        start_session(page, name)
        expect(page.locator("#detail h3")).to_have_text(name)
    expect(section(page, "Sessions").get_by_title(sh("echo $P"))).to_have_count(2)
    sh("touch $W/second/fail.log")
    button(page, "End session").dblclick(delay=150)
    notices = page.locator("#notices")
    expect(notices).to_contain_text("Removed second")
    expect(notices).to_contain_text("it broke")
    sh("ramet path first")

    start_session(page, "first")
    expect(page.get_by_role("dialog")).to_contain_text("There is a worktree first already")
    button(page, "Cancel").click()
    page.get_by_label("Project").select_option("other")
    start_session(page, "elsewhere")
    expect(page.locator("#form-note")).to_contain_text(sh("echo $ROOT/other"))
    button(notices.locator(".amber"), "Dismiss").click()


def every_file_is_listed_and_stays_as_it_was_opened(page: Page) -> None:
    sh("""cd $W/first
        head -c 900000 /dev/urandom > a.png
        printf 'one\\r\\n' > a.txt
        mkdir 'my "odd" b'
        seq 200 > 'my "odd" b/name é.txt'
        seq 200 > z.txt""")
    button(page, "first").click()
    detail = page.locator("#detail-body")
    expect(detail.locator("summary")).to_contain_text(["a.png", "a.txt", 'my "odd" b/name é.txt', "z.txt"])
    expect(detail).to_contain_text("+one␍")
    detail.get_by_text("a.txt").click()
    expect(detail.locator(".line")).to_have_count(405)
    detail.evaluate("body => body.scrollTop = 900")
    sh("echo last >> $W/first/z.txt")
    expect(detail).to_contain_text("+last")
    assert detail.evaluate("body => body.scrollTop") == 900
    expect(detail.locator("details:not([open])")).to_contain_text("a.txt")


def services_the_audit_and_snapshots_are_there(page: Page) -> None:
    button(page, "Start").click()
    expect(section(page, "Sessions")).to_contain_text("app up")
    button(page, "Stop").click()
    expect(section(page, "Sessions")).to_contain_text("app stopped")
    page.get_by_role("tab", name="Audit").click()
    expect(page.locator("#detail")).to_contain_text("PostgreSQL database reports")
    page.screenshot(path=f"{SHOTS}/audit.png")

    page.get_by_role("tab", name="Snapshots").click()
    button(page, "Take snapshot").click()
    expect(button(page, "Roll back to 1")).to_be_enabled()
    sh("ramet db shell first -- 'insert into notes values (1)'")
    button(page, "Roll back to 1").click()
    expect(button(page, "Roll back to undo-1")).to_be_visible()
    page.screenshot(path=f"{SHOTS}/snapshots.png")
    assert sh("ramet db shell first -- 'select count(*) from notes'") == "0"


def every_removal_can_be_restored(page: Page) -> None:
    sh("for n in $(seq 21); do ramet -q new --no-setup n$n; ramet -q remove n$n; done")
    button(page, "Show all 22").click()
    button(section(page, "Recently removed"), "Restore").last.click()
    expect(section(page, "Worktrees")).to_contain_text("second")


with sync_playwright() as playwright:
    browser = launch(playwright)
    window = browser.new_context(viewport={"width": 1280, "height": 760})
    errors = []
    window.on("weberror", lambda error: errors.append(error.error))
    page = window.new_page()
    page.goto(URL)
    sessions_end_one_at_a_time_and_say_how(page)
    every_file_is_listed_and_stays_as_it_was_opened(page)
    services_the_audit_and_snapshots_are_there(page)
    every_removal_can_be_restored(page)

    tabs = [window.new_page() for _ in range(7)]
    for tab in tabs:
        tab.goto(URL)
    sh("ramet new seventh")
    for tab in tabs:
        expect(section(tab, "Worktrees")).to_contain_text("seventh")
        tab.close()

    phone = browser.new_page(viewport={"width": 390, "height": 700}, has_touch=True)
    phone.goto(URL)
    button(phone, "seventh").tap()
    expect(phone.locator("#detail h3")).to_be_in_viewport()
    phone.screenshot(path=f"{SHOTS}/phone.png")

    # Another daemon takes the port, with another token.
    port = URL.split(":")[2].split("/")[0]
    next_daemon = sh(f"""kill $DAEMON
        until ! busybox nc 127.0.0.1 {port} </dev/null 2>/dev/null; do sleep 0.02; done
        timeout 120 ramet serve --http {port} >/dev/null 2>&1 &
        echo $!""")
    expect(page.get_by_role("alert")).to_have_text("The daemon was restarted. Open the new URL that it printed.")
    page.reload()
    expect(page.locator("body")).to_contain_text("no longer valid")
    sh(f"kill {next_daemon}")
    assert not errors, errors
