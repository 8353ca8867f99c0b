"""Writes a container image as one archive, which containerd, Podman, CRI-O and Docker can load."""

import dataclasses
import gzip
import hashlib
import io
import json
import tarfile
from pathlib import Path, PurePosixPath
from typing import Any

MEDIA_TYPE = "application/vnd.oci.image."


@dataclasses.dataclass(frozen=True)
class Entry:
    """A file, or a folder if it has no content. Root owns it."""

    content: bytes | None = None
    mode: int = 0o755


def pack(entries: dict[str, Entry]) -> bytes:
    """A tar archive, with the folders that its entries need, and no times."""
    by_path = {PurePosixPath(path.lstrip("/")): entry for path, entry in entries.items()}
    folders = {folder: Entry() for path in by_path for folder in path.parents[:-1]}
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for path, entry in sorted((folders | by_path).items()):
            member = tarfile.TarInfo(str(path))
            member.type = tarfile.DIRTYPE if entry.content is None else tarfile.REGTYPE
            member.mode = entry.mode
            member.size = len(entry.content or b"")
            tar.addfile(member, io.BytesIO(entry.content or b""))
    return archive.getvalue()


def digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def blob_path(descriptor: dict[str, Any]) -> str:
    return f"blobs/{descriptor['digest'].replace(':', '/')}"


def write_image(path: Path, name: str, architecture: str, entries: dict[str, Entry],
                settings: dict[str, Any]) -> None:
    """`name` has a tag, `architecture` is as Go spells it, and `settings` has Entrypoint etc."""
    files: dict[str, bytes] = {}

    def add_blob(kind: str, content: bytes) -> dict[str, Any]:
        descriptor = {"mediaType": MEDIA_TYPE + kind, "digest": digest(content),
                      "size": len(content)}
        files[blob_path(descriptor)] = content
        return descriptor

    platform = {"architecture": architecture, "os": "linux"}
    root = pack(entries)
    layer = add_blob("layer.v1.tar+gzip", gzip.compress(root, compresslevel=6, mtime=0))
    created = {"created": "1970-01-01T00:00:00Z"}
    config = add_blob("config.v1+json", json.dumps(platform | created | {
        "config": settings, "history": [created],
        "rootfs": {"type": "layers", "diff_ids": [digest(root)]}}).encode())
    manifest = add_blob("manifest.v1+json", json.dumps({
        "schemaVersion": 2, "mediaType": MEDIA_TYPE + "manifest.v1+json",
        "config": config, "layers": [layer]}).encode())

    names = {"io.containerd.image.name": name, "org.opencontainers.image.ref.name": name}
    files["oci-layout"] = json.dumps({"imageLayoutVersion": "1.0.0"}).encode()
    files["index.json"] = json.dumps({
        "schemaVersion": 2, "mediaType": MEDIA_TYPE + "index.v1+json",
        "manifests": [manifest | {"platform": platform, "annotations": names}]}).encode()
    # Docker's classic image store reads this instead.
    files["manifest.json"] = json.dumps([{
        "Config": blob_path(config), "RepoTags": [name], "Layers": [blob_path(layer)]}]).encode()

    partial = path.with_name(f"{path.name}.partial")
    partial.write_bytes(pack({file: Entry(content, 0o644) for file, content in files.items()}))
    partial.rename(path)
