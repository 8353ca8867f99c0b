"""from_help.py TEMPLATE [TRACECTL]: fills a manual page's @COMMANDS@ from each command's --help."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

OPTION = re.compile(r"^  (?:(-\w), |    )(--[a-z-]+)(?: (\S+))?\s+(.*(?:\n {20,}.*)*)", re.M)

Option = tuple[str, str, str, str]


def escape(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    return re.sub(r"^\.", r"\\&.", text, flags=re.MULTILINE)


def help_of(*command: str) -> str:
    return subprocess.run([*command, "--help"], check=True, capture_output=True, text=True).stdout


def describe_option(option: Option) -> Iterator[str]:
    letter, name, value, meaning = map(escape, option)
    yield ".TP"
    yield (rf"\fB{letter}\fP, " if letter else "") + rf"\fB{name}\fP \fI{value}\fP"
    yield " ".join(meaning.split()) + "."


def describe_command(text: str, common: list[Option], select: list[Option]) -> Iterator[str]:
    prose, _, listing = text.partition("\nOptions:\n")
    usage, summary, *paragraphs = re.split(r"\n\n+", prose.strip())
    yield f'.SS "{escape(usage.removeprefix("Usage: "))}"'
    yield escape(summary) + "."
    for paragraph in paragraphs:
        is_laid_out = "\n  " in "\n" + paragraph
        yield ".PP"
        yield f".EX\n{escape(paragraph)}\n.EE" if is_laid_out else escape(paragraph)

    options = [option for option in OPTION.findall(listing) if option not in common]
    selects = all(option in options for option in select)
    if selects:
        yield ".PP\nIt takes the options under SELECTING WHAT TO RECORD."
    for option in options:
        if not (selects and option in select):
            yield from describe_option(option)


def describe_commands(program: str) -> Iterator[str]:
    overview = help_of(program)
    texts = {name: help_of(program, name)
             for name in re.findall(r"^  ([a-z]+)  ", overview, re.MULTILINE)}
    common = OPTION.findall(overview)
    select = [option for option in OPTION.findall(texts["record"])
              if option in OPTION.findall(texts["start"]) and option not in common]

    yield ".SH COMMANDS"
    for text in texts.values():
        yield from describe_command(text, common, select)
    for title, options in ("SELECTING WHAT TO RECORD", select), ("COMMON OPTIONS", common):
        yield f".SH {title}"
        for option in options:
            yield from describe_option(option)


def main() -> None:
    template, *program = sys.argv[1:]
    lines = describe_commands(str(Path(program[0]).resolve())) if program else []
    print(Path(template).read_text().replace("@COMMANDS@", "\n".join(lines)), end="")


if __name__ == "__main__":
    main()
