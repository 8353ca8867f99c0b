#!/usr/bin/env python3
"""Keeps the archive of kernel formats, and makes the typed schemas from it.

An event is typed if tags.txt has it and so does a kernel in archive/. See docs/events.md.
"""

import argparse
import re
import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
TAGS = HERE / "tags.txt"
ARCHIVE = HERE / "archive"

# The line before each format in an archive file.
HEADING = "### "
PUBLIC_TAG_LIMIT = 32

# The type in tags.txt: its declaration in a .proto file, and its enum schema_type.
TYPES = {
    "int32": ("optional int32", "SCHEMA_INT32"),
    "uint32": ("optional uint32", "SCHEMA_INT32"),
    "int64": ("optional int64", "SCHEMA_INT64"),
    "uint64": ("optional uint64", "SCHEMA_INT64"),
    "symbol": ("optional uint64", "SCHEMA_SYMBOL"),
    "string": ("optional string", "SCHEMA_STRING"),
    "bytes": ("optional bytes", "SCHEMA_BYTES"),
    "uint64[]": ("repeated uint64", "SCHEMA_REPEATED"),
}


@dataclass(frozen=True)
class Field:
    name: str
    tag: int
    type: str


@dataclass(frozen=True)
class Event:
    group: str
    name: str
    tag: int
    fields: tuple[Field, ...]

    @property
    def full_name(self) -> str:
        return f"{self.group}/{self.name}"

    @property
    def message(self) -> str:
        return "".join(word.capitalize() for word in self.name.split("_"))


class SchemaError(Exception):
    pass


def parse_event(line: str) -> Event:
    full_name, tag, *words = line.split()
    group, name = full_name.split("/")
    fields = tuple(
        Field(field_name, int(field_tag), field_type)
        for field_name, field_tag, field_type in (word.split(":") for word in words)
    )
    if len({field.tag for field in fields}) != len(fields):
        raise ValueError("two fields share a tag")
    if any(field.type not in TYPES or not 0 < field.tag < PUBLIC_TAG_LIMIT for field in fields):
        raise ValueError("a field has an unknown type, or a tag that Perfetto does not read")
    return Event(group, name, int(tag), fields)


def read_tags() -> list[Event]:
    events = []
    for number, line in enumerate(TAGS.read_text().splitlines(), 1):
        if line and not line.startswith("#"):
            try:
                events.append(parse_event(line))
            except ValueError as error:
                raise SchemaError(f"{TAGS}:{number}: {error}") from error
    if len({event.tag for event in events}) != len(events):
        raise SchemaError(f"{TAGS}: two events share a tag")
    return sorted(events, key=lambda event: (event.group, event.name))


def read_archive() -> dict[str, dict[str, str]]:
    """For each event's full name, the text of its format in each kernel that has it."""
    formats: dict[str, dict[str, str]] = {}
    for path in sorted(ARCHIVE.glob("*.txt")):
        for section in re.split(f"^{HEADING}", path.read_text(), flags=re.MULTILINE)[1:]:
            full_name, text = section.split("\n", 1)
            formats.setdefault(full_name, {})[path.stem] = text
    return formats


def declarations(text: str) -> dict[str, str]:
    """The declaration of each of a format's own fields, by name."""
    found = re.findall(r"^\s*field:(.*?(\w+)(?:\[[^;]*\])?);", text, flags=re.MULTILINE)
    return {name: whole for whole, name in found if not name.startswith("common_")}


def proto_message(event: Event, formats: dict[str, str]) -> list[str]:
    declared = [declarations(text) for text in formats.values()]
    lines = [f"// {event.full_name}, in {', '.join(formats)}", f"message {event.message} {{"]
    for field in event.fields:
        seen = sorted({kernel[field.name] for kernel in declared if field.name in kernel})
        comment = "; ".join(seen) or "in none of these kernels"
        lines.append(f"  {TYPES[field.type][0]} {field.name} = {field.tag}; // {comment}")

    extra = {name for kernel in declared for name in kernel} - {f.name for f in event.fields}
    if extra:
        lines.append(f"  // Under private tags: {', '.join(sorted(extra))}")
    return lines + ["}", ""]


def make_proto(events: list[Event], archive: dict[str, dict[str, str]]) -> str:
    lines = [(HERE / "bundle.proto.in").read_text()]
    for event in events:
        lines += proto_message(event, archive[event.full_name])
    lines += [
        "message Event {",
        "  optional uint64 timestamp = 1;",
        "  optional uint32 pid = 2;",
        "  oneof payload {",
        *(f"    {event.message} {event.name} = {event.tag};" for event in events),
        "  }",
        "}",
    ]
    return "\n".join(lines) + "\n"


def make_table(events: list[Event]) -> str:
    lines = [
        "/* Made by protos/ftrace/schemas.py. */",
        '#include "common/ftrace/schema.h"',
        "",
        "const struct schema schemas[] = {",
    ]
    for event in events:
        lines.append(f'\t{{ "{event.group}", "{event.name}", {event.tag}, '
                     "(const struct schema_field[]){")
        lines += [
            f'\t\t{{ "{field.name}", {field.tag}, {TYPES[field.type][1]}, '
            f'{str(field.type.startswith("int")).lower()} }},'
            for field in event.fields
        ]
        lines.append("\t\t{ 0 } } },")
    lines += ["};", "const size_t n_schemas = ARRAY_SIZE(schemas);"]
    return "\n".join(lines) + "\n"


def generate(proto: Path, table: Path) -> None:
    archive = read_archive()
    events = [event for event in read_tags() if event.full_name in archive]
    proto.write_text(make_proto(events, archive))
    table.write_text(make_table(events))


def add_kernel(name: str, events_dir: Path) -> None:
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise SchemaError(f"'{name}' cannot name a kernel; use a name such as debian-6.12-x86_64")
    if not (events_dir / "header_page").exists():
        raise SchemaError(f"{events_dir} is not the events folder of a mounted tracefs")

    known = read_archive()
    paths = {event.full_name: events_dir / event.full_name / "format" for event in read_tags()}
    found = {full_name: path.read_text() for full_name, path in paths.items() if path.exists()}
    sections = [f"{HEADING}{full_name}\n{text}" for full_name, text in found.items()]
    (ARCHIVE / f"{name}.txt").write_text("".join(sections))
    (ARCHIVE / "kernels").write_text(
        "".join(f"{path.name}\n" for path in sorted(ARCHIVE.glob("*.txt")))
    )
    print(f"{name}: {len(found)} events, of which {len(found.keys() - known)} are newly typed")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    add = commands.add_parser("add", help="add a kernel's formats to the archive")
    add.add_argument("name")
    add.add_argument("events", type=Path, nargs="?", default=Path("/sys/kernel/tracing/events"))
    make = commands.add_parser("generate", help="write the .proto file and the encoder's table")
    make.add_argument("proto", type=Path)
    make.add_argument("table", type=Path)
    arguments = parser.parse_args()

    try:
        if arguments.command == "add":
            add_kernel(arguments.name, arguments.events)
        else:
            generate(arguments.proto, arguments.table)
    except (OSError, SchemaError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
