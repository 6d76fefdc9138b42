"""Uploads sent piece by piece."""

from contextlib import closing
from http.client import HTTPConnection

from tests.support.servers import KEY, build_auth_header

FORM = {"Content-Type": "multipart/form-data; boundary=b"}
PART = b'--b\r\nContent-Disposition: form-data; name="image"; filename="big.png"\r\n\r\n'


def begin_upload(server, size, key=KEY):
    """Sends the headers of a form and none of its body."""
    connection = HTTPConnection(server.base_url.host, server.base_url.port, timeout=120)
    connection.request("POST", "/inspect", headers=FORM | build_auth_header(key) | {"Content-Length": str(size)})
    return closing(connection)
