"""AWS Signature Version 4.

botocore's signer would do, but it writes the session token to its debug log.
"""

import hashlib
import hmac
import time
from urllib.parse import quote, urlsplit

from msgspec import Struct

from deltaic.plugin import HttpRequest, Secret

_ALGORITHM = "AWS4-HMAC-SHA256"


class Keys(Struct, frozen=True):
    access_key_id: Secret
    secret_access_key: Secret
    session_token: Secret | None = None


def sign(request: HttpRequest, keys: Keys, region: str) -> None:
    body, url, headers = request.content(), urlsplit(request.url), request.headers
    now = headers["x-amz-date"] = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    headers.setdefault("host", url.netloc)
    if keys.session_token:
        headers["x-amz-security-token"] = keys.session_token.reveal()

    # Other headers stay unsigned, since proxies rewrite them.
    names = sorted(n for n in headers if n in ("host", "content-type") or n.startswith("x-amz"))
    query = sorted(pair.partition("=")[::2] for pair in url.query.split("&") if pair)
    canonical = [
        request.method,
        quote(url.path, safe="/~"),  # The path is quoted already. AWS wants it quoted again.
        "&".join(map("=".join, query)),
        "".join(f"{name}:{' '.join(headers[name].split())}\n" for name in names),
        ";".join(names),
        hashlib.sha256(body).hexdigest(),
    ]
    scope = f"{now[:8]}/{region}/bedrock/aws4_request"
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    signature = f"AWS4{keys.secret_access_key.reveal()}".encode()
    for step in (*scope.split("/"), f"{_ALGORITHM}\n{now}\n{scope}\n{digest}"):
        signature = hmac.digest(signature, step.encode(), "sha256")
    headers["authorization"] = (
        f"{_ALGORITHM} Credential={keys.access_key_id.reveal()}/{scope}, "
        f"SignedHeaders={';'.join(names)}, Signature={signature.hex()}"
    )
