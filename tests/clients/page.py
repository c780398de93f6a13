"""Uses the daemon's page in Chromium as a person would."""

from browser import SHOTS, URL, launch, sh
from playwright.sync_api import expect, sync_playwright

MARKUP = "<img src=x onerror=alert(1)>"

with sync_playwright() as playwright:
    browser = launch(playwright)
    page = browser.new_page(viewport={"width": 1280, "height": 760})
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("dialog", lambda dialog: errors.append(dialog.message))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(URL)
    section, detail = lambda name: page.get_by_role("region", name=name), page.locator("#detail")
    expect(page.get_by_text("No sessions or worktrees yet")).to_be_visible()
    expect(page.get_by_role("button", name="Start session")).to_be_enabled()

    # By keyboard alone.
    page.get_by_label("Worktree name").fill("bad name")
    page.keyboard.press("Enter")
    expect(page.locator("#form-note")).to_contain_text("not a valid name")
    # A list from before the session began arrives after it, and must not undo its selection.
    held = []
    page.route("**/sessions?*", lambda route: route.continue_() if held else held.append((route, route.fetch())))
    while not held:
        page.wait_for_timeout(50)
    page.get_by_label("Worktree name").fill("fix-login")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Worktree name")).to_have_value("")
    route, stale = held[0]
    route.fulfill(response=stale)
    expect(section("Sessions")).to_contain_text("worktree-fix-login")
    expect(detail).to_contain_text(f"started {MARKUP}")
    assert section("Sessions").get_by_role("link").get_attribute("href").startswith("http://127.0.0.1:")

    sh(f"cd $W/fix-login; echo '{MARKUP}' | tee -a a.txt '{MARKUP}'; cd $P; cd $(ramet new from-cli); git commit -qm mine --allow-empty")
    expect(section("Worktrees")).to_contain_text("↑1 ↓0")
    page.get_by_role("tab", name="Changes").click()
    expect(detail.locator(".line.green").first).to_contain_text(MARKUP)
    expect(page.locator("img")).to_have_count(0)
    page.screenshot(path=f"{SHOTS}/light.png")
    background = lambda: page.evaluate("getComputedStyle(document.body).backgroundColor")
    light = background()
    page.get_by_role("button", name="Theme").click()
    assert background() != light

    page.get_by_role("button", name="End session").click()
    expect(page.get_by_role("dialog")).to_contain_text("You have 2 uncommitted files.")
    page.screenshot(path=f"{SHOTS}/dark.png")
    page.get_by_role("dialog").get_by_role("button", name="Cancel").click()
    expect(section("Sessions")).to_contain_text("fix-login")
    page.get_by_role("button", name="End session").click()
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    section("Recently removed").get_by_role("button", name="Restore").click()
    expect(section("Worktrees")).to_contain_text("2 files")

    sh("seq 4000000 > $W/from-cli/huge")
    section("Worktrees").get_by_role("button", name="fix-login").press("ArrowDown")
    detail.get_by_text("huge").click()
    expect(detail.get_by_role("button", name="Show more", exact=True)).to_be_visible()
    assert page.locator(".line").count() <= 1200
    assert not errors and all(url.startswith((URL.split("?")[0], "data:")) for url in requests), (errors, requests)

    sh("kill $DAEMON")
    expect(page.get_by_role("alert")).to_contain_text("The daemon does not answer")
