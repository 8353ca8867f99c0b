"""Makes tracedd's container image from a build and from this Debian system's libraries.

It needs no registry, no container runtime and no root. `./dev image` runs it.
"""

import argparse
import json
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from deploy.image.oci import Entry, write_image

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
# What no program's header names: for --metrics, for --debuginfod, and for ending a thread.
LOADED_ON_DEMAND = ["libmicrohttpd.so.12", "libdebuginfod.so.1", "libgcc_s.so.1"]
# Not /etc/ssl/certs, which also has the authorities that only this machine trusts.
AUTHORITIES = Path("/usr/share/ca-certificates/mozilla")
# There is no group tracedd, since its number could mean anyone on a node.
TEXTS = {
    "/etc/passwd": "root:x:0:0::/:/sbin/nologin\n"
                   "tracedd-unwind:x:65533:65533::/:/sbin/nologin\n"
                   "tracedd-upload:x:65530:0::/:/sbin/nologin\n"
                   "nobody:x:65534:65534::/:/sbin/nologin\n",
    "/etc/group": "root:x:0:\ntracedd-unwind:x:65533:\nnogroup:x:65534:\n",
    "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}
FOLDERS = {"/run/tracedd": 0o755, "/var/lib/tracedd": 0o750, "/tmp": 0o1777, "/var/tmp": 0o1777}


class ImageError(Exception):
    pass


def output(*command: str | Path) -> str:
    done = subprocess.run(command, text=True, capture_output=True)
    if done.returncode:
        raise ImageError(f"{command[0]} failed: {done.stderr or done.stdout}")
    return done.stdout


def copy_of(path: Path) -> Entry:
    return Entry(path.read_bytes(), 0o755 if path.stat().st_mode & 0o100 else 0o644)


def find_library(name: str) -> Path:
    path = Path(output("gcc", f"-print-file-name={name}").strip())
    if not path.is_absolute():
        raise ImageError(f"{name} is not installed; `./dev image` installs what it needs")
    return path.parent.resolve() / name


def libraries_of(program: Path) -> set[Path]:
    """With the dynamic loader, under the names by which they are looked for."""
    listing = output("ldd", program)
    if "not found" in listing:
        raise ImageError(f"{program} lacks a library:\n{listing}")
    return {Path(path) for path in re.findall(r"(/\S+) \(0x", listing)}


def packages_of(paths: set[Path]) -> set[str]:
    """With their architectures. dpkg knows a file by one of its names, with or without /usr."""
    wanted = {str(path.resolve()).removeprefix("/usr") for path in paths}
    listing = subprocess.run(["dpkg-query", "--search", *wanted, *(f"/usr{w}" for w in wanted)],
                             text=True, capture_output=True).stdout
    owners = {path.removeprefix("/usr"): package
              for package, path in re.findall(r"^(\S+): (/.*)", listing, re.MULTILINE)}
    if strays := wanted - owners.keys():
        raise ImageError(f"no Debian package owns {min(strays)}, so its licence is unknown")
    return set(owners.values())


def describe_packages(packages: set[str]) -> dict[str, Entry]:
    """Their licences, and their versions where vulnerability scanners look for them."""
    entries = {"/etc/os-release": copy_of(Path("/etc/os-release"))}
    for status in output("dpkg-query", "--status", *packages).strip().split("\n\n"):
        package = status.split()[1]
        entries[f"/var/lib/dpkg/status.d/{package}"] = Entry(f"{status}\n".encode(), 0o644)
        licence = Path("/usr/share/doc", package, "copyright")
        if licence.exists():  # Slim systems leave some out.
            entries[str(licence)] = copy_of(licence)
    return entries


def collect(build: Path, other_programs: list[Path]) -> dict[str, Entry]:
    entries = {path: Entry(text.encode(), 0o644) for path, text in TEXTS.items()}
    entries |= {path: Entry(mode=mode) for path, mode in FOLDERS.items()}
    borrowed = {*other_programs, *map(find_library, LOADED_ON_DEMAND)}
    libraries = {library for path in borrowed for library in libraries_of(path)}

    with tempfile.TemporaryDirectory() as root:
        output("meson", "install", "-C", build, "--no-rebuild", "--strip", "--destdir", root)
        for path in Path(root).rglob("*"):
            name = f"/{path.relative_to(root)}"
            is_program = path.is_file() and path.read_bytes().startswith(b"\x7fELF")
            if is_program:
                libraries |= libraries_of(path)
            if is_program or (path.is_file() and name.startswith("/etc/tracedd/")):
                entries[name] = copy_of(path)
    if "/usr/bin/tracedd" not in entries:
        raise ImageError(f"{build} must be configured with --prefix=/usr")

    entries |= {str(path): copy_of(path) for path in borrowed | libraries}
    bundle = b"\n".join(path.read_bytes() for path in sorted(AUTHORITIES.glob("*.crt")))
    if not bundle:
        raise ImageError("ca-certificates is not installed; `./dev image` installs what it needs")
    entries["/etc/ssl/certs/ca-certificates.crt"] = Entry(bundle, 0o644)
    packages = {"ca-certificates"} | packages_of(borrowed | libraries)
    return entries | describe_packages(packages)


def build_image(build: Path, folder: Path, for_uploads: bool) -> tuple[str, Path]:
    """Returns the image's name, and its archive in `folder`."""
    if platform.machine() not in ARCHITECTURES:
        raise ImageError(f"there is no image for {platform.machine()}")
    rclone = shutil.which("rclone", path="/usr/bin")
    if for_uploads and not rclone:
        raise ImageError("rclone is not installed; `./dev image upload` installs it")

    version = json.loads(output("meson", "introspect", "--projectinfo", build))["version"]
    title = "tracedd-upload" if for_uploads else "tracedd"
    name, archive = f"localhost/{title}:{version}", folder / f"{title}-{version}.tar"
    entries = collect(build, [Path(rclone)] if rclone and for_uploads else [])
    folder.mkdir(parents=True, exist_ok=True)
    write_image(archive, name, ARCHITECTURES[platform.machine()], entries, {
        "Entrypoint": ["/usr/bin/tracectl", "upload"] if for_uploads else ["/usr/bin/tracedd"],
        "User": "65530:0" if for_uploads else "0:0",
        "Env": ["PATH=/usr/bin"],
        "Labels": {"org.opencontainers.image.title": title,
                   "org.opencontainers.image.version": version}})
    return name, archive


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a meson build folder, with everything built")
    parser.add_argument("folder", type=Path, help="where the archive goes")
    parser.add_argument("kind", nargs="?", choices=["upload"],
                        help="the image that uploads, with rclone, instead of the daemon's")
    arguments = parser.parse_args()
    try:
        name, archive = build_image(arguments.build, arguments.folder, bool(arguments.kind))
    except (ImageError, OSError) as error:
        print(f"dev: making the image: {error}", file=sys.stderr)
        return 1
    print(f"{archive} ({archive.stat().st_size / 1e6:.1f} MB) holds {name}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
