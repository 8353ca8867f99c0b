"""The container image is whole. tests/fleet/ gives it to real runtimes."""

import hashlib
import json
import re
import sys
import tarfile

from lib.paths import BUILD, SOURCE
from lib.process import run


def test_it_has_every_library_and_the_name_that_the_manifests_use(root, tmp_path):
    run(sys.executable, "-m", "deploy.image.build", BUILD, tmp_path, cwd=SOURCE)
    path, = tmp_path.glob("*.tar")
    tree = tmp_path / "tree"
    with tarfile.open(path) as archive:
        def blob(descriptor):
            algorithm, digest = descriptor["digest"].split(":")
            content = archive.extractfile(f"blobs/{algorithm}/{digest}").read()
            assert hashlib.sha256(content).hexdigest() == digest
            assert len(content) == descriptor["size"]
            return content

        image, = json.load(archive.extractfile("index.json"))["manifests"]
        tree.mkdir()
        run("tar", "-xzC", tree, input=blob(json.loads(blob(image))["layers"][0]))

    version = image["annotations"]["io.containerd.image.name"].removeprefix("localhost/tracedd:")
    for page in [*SOURCE.glob("deploy/kubernetes/*"), SOURCE / "docs/kubernetes.md"]:
        named = re.findall(r"tracedd(?:-upload)?[:-](\d+\.\d+\.\d+)", page.read_text())
        assert set(named) <= {version}, page

    shipped = (SOURCE / "systemd/sessions.d/flight.conf").read_text()
    assert (tree / "etc/tracedd/sessions.d/flight.conf").read_text() == shipped
    assert "\nVersion: " in (tree / "var/lib/dpkg/status.d/libbpf1").read_text()
    programs = [tree / "usr/bin/tracedd", tree / "usr/bin/tracectl",
                tree / "usr/libexec/tracedd/tracedd-unwind"]
    # Those that the programs link, and those that they load on demand.
    libraries = {name.decode() for program in programs
                 for name in re.findall(rb"\0(lib[\w+-]+\.so\.\d+)(?=\0)", program.read_bytes())}
    assert {"libbpf.so.1", "libmicrohttpd.so.12", "libdebuginfod.so.1"} <= libraries
    loader = next(tree.glob("lib*/**/ld-linux*")).relative_to(tree)
    for name in libraries:
        library = next(tree.rglob(name)).relative_to(tree)
        run("chroot", tree, f"/{loader}", "--list", f"/{library}")
