"""Page object for the console."""

import csv
import itertools
import math

from playwright.sync_api import expect

REJECTION_LIMIT = 3
LOOP_STROKE = [(0.15 + t / 90 + 0.05 * math.cos(t), 0.5 + (0.3 - t / 300) * math.sin(0.9 * t)) for t in range(60)]
_REFERENCE_NUMBERS = itertools.count()
_DISPATCH_FILE_SCRIPT = """(target, [kind, bytes]) => {
    const data = new DataTransfer();
    data.items.add(new File([Uint8Array.from(bytes)], `${kind}.png`));
    const options = { bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data };
    target.dispatchEvent(new (kind === "paste" ? ClipboardEvent : DragEvent)(kind, options));
}"""
_NAVIGATE_SCRIPT = """(route) => new Promise((resolve) => {
    if (location.hash === `#/${route}`) return resolve();
    addEventListener("hashchange", resolve, { once: true });
    location.hash = `#/${route}`;
})"""


class ConsolePage:
    def __init__(self, page, url):
        self.page, self.url = page, url
        self.alert = page.get_by_role("alert")
        self.decision = page.locator(".decision h2")
        self.dialog = page.locator("dialog").last
        self.main = page.locator("main")
        self.desk_id = None
        page.on("request", self._record_desk_id)

    def _record_desk_id(self, request):
        if request.method == "POST" and request.url.endswith("/claim"):
            self.desk_id = request.post_data_json["desk"]

    def sign_in(self, key, route):
        self.page.goto(f"{self.url}/#key={key}")
        expect(self.page.get_by_role("button", name="Sign out")).to_be_visible()
        self.navigate_to(route)

    def navigate_to(self, route):
        self.page.evaluate(_NAVIGATE_SCRIPT, route)
        expect(self.page.locator("main:not([inert]) h1")).to_be_attached()

    def click_button(self, name):
        """Click the button `name`, in the topmost dialog if one is open."""
        scope = self.dialog if self.page.locator("dialog").count() else self.page
        scope.get_by_role("button", name=name, exact=True).click()

    def click_link(self, name):
        self.page.get_by_role("link", name=name, exact=True).first.click()

    def get_field(self, label):
        return self.page.get_by_label(label).last

    def get_field_error(self, label):
        return self.page.locator(f"[id='{self.get_field(label).get_attribute('aria-describedby')}']")

    def get_property(self, name):
        return self.page.locator(f"dt:text-is('{name}') + dd")

    def select_files(self, *contents, name="scan", input_index=0):
        files = [{"name": f"{name}-{n}", "mimeType": "", "buffer": content} for n, content in enumerate(contents, 1)]
        self.page.locator("input[type=file]").nth(input_index).set_input_files(files)

    def dispatch_file(self, kind, content):
        """Dispatch a `kind` event, "drop" or "paste", that carries `content` as a file."""
        self.main.evaluate(_DISPATCH_FILE_SCRIPT, [kind, list(content)])

    def drag_pointer(self, target, points):
        box = target.bounding_box()
        for index, (x, y) in enumerate(points):
            self.page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
            if index == 0:
                self.page.mouse.down()
        self.page.mouse.up()

    def submit_verification(self, content, user_id="ann", reference=None):
        self.get_field("User ID").fill(user_id)
        self.select_files(content)
        # Without a distinct reference, the shared server would return an earlier test's verification as a repeat.
        self.get_field("Reference").fill(reference or f"document {next(_REFERENCE_NUMBERS)}")
        self.click_button("Verify")

    def click_and_get_response(self, path, button):
        with self.page.expect_response(f"**/{path}") as call:
            self.click_button(button)
        return call.value.json()

    def delay_next_request(self, path):
        """Suspend the next request to `path`. Return a function that resumes it."""
        pending_routes = []
        self.page.route(f"**/{path}", lambda route: pending_routes.append(route), times=1)

        def resume_request():
            while not pending_routes:
                self.page.wait_for_timeout(20)
            pending_routes[0].continue_()

        return resume_request

    def drop_next_response(self, path):
        """Let the next request to `path` reach the service, and drop its response."""

        def drop_response(route):
            route.fetch()
            route.abort()

        self.page.route(f"**/{path}", drop_response, times=1)

    def patch_response(self, path, patch):
        """Apply `patch` to the JSON body of the next response from `path`."""

        def handle_request(route):
            response = route.fetch()
            body = response.json()
            patch(body)
            route.fulfill(response=response, json=body)

        self.page.route(f"**/{path}", handle_request, times=1)

    def download_csv(self, button):
        with self.page.expect_download() as download:
            self.click_button(button)
        return list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))

    def poll_server(self):
        """Trigger the refresh that otherwise runs every 10 seconds."""
        self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    def wait_for_images(self):
        expect(self.page.locator(":is(.thumbnail, .viewer-placeholder):empty").filter(visible=True)).to_have_count(0)
