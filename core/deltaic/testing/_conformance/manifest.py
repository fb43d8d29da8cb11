"""Checks what a manifest says of itself."""

from collections.abc import Iterator

from ..._plugins import loader
from ..._plugins.inprocess import IN_PROCESS
from .subject import Problem, Subject


def check_manifest(subject: Subject) -> Iterator[Problem]:
    """The manifest is complete, and its protocols are installed."""
    manifest, file = subject.manifest, f"manifests/{subject.name}.toml"
    if manifest.provider != subject.name:
        yield Problem(
            f"The manifest is for {manifest.provider!r}, but the entry point is {subject.name!r}.",
            f'Set provider = "{subject.name}" in {file}.',
        )
    for field in ("title", "tested_against"):
        if not getattr(manifest, field):
            yield Problem(
                f"The manifest has no `{field}`.", f"Set it in {file}, for users to read."
            )
    if subject.local != (manifest.protocols == (IN_PROCESS.name,)):
        yield Problem(
            f"Its protocols are {list(manifest.protocols)}, which do not fit its class.",
            f'A LocalProvider, and no other, says protocols = ["{IN_PROCESS.name}"].',
        )
    elif not subject.local:
        for name in manifest.protocols:
            loader.load_protocol(name)
    if (address := manifest.endpoint.base_url or "").startswith("http://") and (
        manifest.endpoint.key_required
    ):
        yield Problem(
            f"By default the key is sent unencrypted, to {address}.",
            f"Give an https:// base_url in {file}, or set key_required = false for a local server.",
        )
