"""The main flows in Firefox and WebKit. Playwright cannot drive their Debian builds, so this goes through WebDriver."""

import os
import shutil

import pytest

from inkproof.synthetic.sample_documents import render_cheque, render_signature_card
from tests.support.servers import TIMEOUT_SECONDS, render_genuine, render_samples, wait_until

pytestmark = pytest.mark.slow


def find_program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


@pytest.fixture(params=["firefox", "webkit"])
def driver(request):
    webdriver = pytest.importorskip("selenium.webdriver")
    if request.param == "firefox":
        options = webdriver.FirefoxOptions()
        options.binary_location = find_program("firefox-esr")
        options.add_argument("--headless")
        opened = webdriver.Firefox(options, webdriver.FirefoxService(find_program("geckodriver")))
    else:
        if "DISPLAY" not in os.environ:
            pytest.skip("WebKit needs a display: use xvfb-run")
        service = webdriver.WebKitGTKService(find_program("WebKitWebDriver"))
        opened = webdriver.WebKitGTK(webdriver.WebKitGTKOptions(), service)
    with opened:
        opened.implicitly_wait(TIMEOUT_SECONDS)
        opened.set_window_size(1280, 1000)
        yield opened


def test_enroll_verify_and_review(driver, start_server, tmp_path):
    from selenium.webdriver import ActionChains, Keys

    def find_element(path):
        return driver.find_element("xpath", path)

    def click_control(label):
        find_element(f"(//*[self::a or self::button][.='{label}'])[last()]").click()

    def select_file(name, content):
        (tmp_path / name).write_bytes(content)
        chooser = find_element("//input[@type='file']")
        driver.execute_script("arguments[0].hidden = false", chooser)
        chooser.send_keys(str(tmp_path / name))

    def drag_pointer(target, *steps):
        pointer = ActionChains(driver, duration=0).move_to_element(target).click_and_hold()
        for step in steps:
            pointer.move_by_offset(*step)
        pointer.release().perform()

    server = start_server(review_queue="all")
    driver.get(f"{server.url}/#key={server.key}")
    click_control("Enroll")
    find_element("//h1[.='Enroll a user']")
    find_element("//input[@name='user_id']").send_keys("ann")
    select_file("card.png", render_signature_card(render_samples(range(5))).to_png())
    click_control("Enroll 5 samples")
    find_element("//h2[.='Enrolled']")

    click_control("Verify a signature")
    find_element("//h1[.='Verify a signature']")
    click_control("Pad")
    drag_pointer(find_element("//canvas"), (60, -80), (20, 120), (70, -90))
    click_control("Done")
    find_element("//img[@alt='Page 1 of pad-1.png']")
    select_file("cheque.png", render_cheque([render_genuine(5)]).to_png())
    find_element("//button[@aria-label='Signature 1'][ancestor::*[img[@alt='Page 1 of cheque.png']]]")
    for label in ("Rotate", "+", "Fit"):
        click_control(label)
    find_element("//div[@class='page sideways']")
    click_control("Select area")
    drag_pointer(find_element("//*[@role='application']"), (40, 30), (60, 40))
    click_control("Use selection")
    click_control("Clear selection")
    click_control("Verify")
    find_element("//h2[starts-with(., 'Accepted')]")

    click_control("Open the review")
    find_element("//*[@class='review-layout']//img[@alt='The document']")
    find_element("//fieldset[not(@disabled)]")
    ActionChains(driver).send_keys("g", "f", Keys.ENTER).perform()
    find_element("//strong[starts-with(., 'Recorded as forged')]")
    ActionChains(driver).send_keys("u").perform()
    click_control("Change to genuine")
    wait_until(lambda: [outcome["verdict"] for outcome in server.list_items("/outcomes", user_id="ann")] == ["genuine"])

    click_control("Cases")
    click_control("No reference")
    find_element("//h2[.='Accepted: judged genuine']")
    click_control("Overrule")
    find_element("//label[starts-with(., 'Mismatch')]").click()
    find_element("//input[@name='note']").send_keys("the voter denies it", Keys.ENTER)
    find_element("//h2[.='Rejected: judged a mismatch']")
