"""Opens the given page in Firefox at two widths, and prints what it shows as JSON."""

import json
import os
import sys
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

PROGRAMS = Path(sys.executable).parent
LOOK = """
for (const each of document.querySelectorAll("details")) each.open = true;
const all = (selector) => [...document.querySelectorAll(selector)].map((e) => e.innerText);
return {
  width: innerWidth, needs: document.documentElement.scrollWidth, text: document.body.innerText,
  foreign: all("script, img, a, marquee").length, headings: all("h2"), cells: all(".pairs td"),
  suspects: all(".suspects li"),
};
"""


def use_filters(browser):
    def shown():
        names = browser.find_elements(By.CSS_SELECTOR, "#rows tbody th")
        return [name.text for name in names if name.is_displayed()]

    rows = {"all": shown()}
    Select(browser.find_element(By.ID, "result")).select_by_visible_text("wrong")
    rows["wrong"] = shown()
    browser.find_element(By.ID, "named").send_keys("relu")
    rows["named"] = shown()
    browser.find_element(By.CSS_SELECTOR, "#rows tr:not([hidden]) a").click()
    return {"rows": rows, "target": browser.find_element(By.CSS_SELECTOR, ":target").text}


page = Path(sys.argv[1]).resolve()
options = webdriver.FirefoxOptions()
options.add_argument("-headless")
options.binary_location = str(PROGRAMS / "FirefoxApp/firefox")
environment = os.environ | {
    "HOME": str(page.parent),
    "LD_LIBRARY_PATH": str(PROGRAMS.parent / "lib"),
}
service = webdriver.FirefoxService(str(PROGRAMS / "geckodriver"), env=environment)
seen = []
with webdriver.Firefox(options, service) as browser:
    # A window cannot be as narrow as a phone, but a frame can.
    for width in (375, 1200):
        frame = page.with_name("frame.html")
        frame.write_text(
            f"<iframe src='{page.name}' width={width} height=2400 style='border:0'></iframe>"
        )
        browser.set_window_size(width + 140, 2500)
        browser.get(frame.as_uri())
        browser.save_screenshot(str(page.with_name(f"{width}.png")))
        browser.switch_to.frame(0)
        seen.append(browser.execute_script(LOOK))
        if browser.find_elements(By.ID, "filters"):
            seen[-1] |= use_filters(browser)
print(json.dumps(seen))
