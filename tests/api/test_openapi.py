"""The interactive docs, in a browser."""

import re

from tests.console.conftest import browser  # noqa: F401
from tests.support.servers import render_genuine, render_samples


def test_docs_page_sends_required_fields_under_path_prefix(browser, server):  # noqa: F811
    def proxy_request(route):
        """Serves the service under /signatures, and nothing elsewhere."""
        request, prefix = route.request, f"{server.url}/signatures"
        if not request.url.startswith(prefix):
            return route.abort()
        return route.continue_(url=server.url + request.url.removeprefix(prefix))

    server.enroll("tried-out", render_samples([0]))
    with browser.new_context() as context:
        page = context.new_page()
        page.route("**", proxy_request)
        page.goto(f"{server.url}/signatures/docs")
        page.wait_for_selector(".opblock")
        page.evaluate("key => ui.preauthorizeApiKey('key', key)", server.key)
        operations = [("verify", "image", render_genuine(0)), ("enroll", "images", render_genuine(0))]
        for name, field, content in operations:
            operation = page.locator(f"#operations-signatures-{name}")
            operation.click()
            operation.get_by_role("button", name="Try it out").click()
            operation.locator("[data-property-name=user_id] input[type=text]").fill(
                "tried-out" if name == "verify" else "new"
            )
            file_field = operation.locator(f"[data-property-name={field}]")
            if field == "images":
                file_field.get_by_role("button", name=re.compile("Add")).click()
            file_field.locator("input[type=file]").set_input_files(
                {"name": "1.png", "mimeType": "image/png", "buffer": content}
            )
            with page.expect_response(f"**/{name}") as response:
                operation.get_by_role("button", name="Execute").click()
            assert response.value.ok, response.value.text()
