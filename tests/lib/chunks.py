"""Finds the chunks of a trace file, as docs/file-format.md describes them, without our C code."""

import collections

KINDS = ["meta", "ftrace", "samples", "off-cpu", "spans", "counters", "stalls"]
CHUNK_HEADER = 20000

Chunk = collections.namedtuple("Chunk", "kind machine start body end")


def varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return value, at


def numbers(data):
    """The fields of a message that has only varints and fixed32s."""
    fields, at = collections.Counter(), 0
    while at < len(data):
        key, at = varint(data, at)
        fields[key >> 3], at = (0, at + 4) if key & 7 == 5 else varint(data, at)
    return fields


def find(data):
    chunks, at = [], 0
    while at < len(data):
        length, packet = varint(data, at + 1)
        key, field = varint(data, packet)
        start, at = at, packet + length
        if key >> 3 == CHUNK_HEADER:
            length, field = varint(data, field)
            header = numbers(data[field:field + length])
            chunks.append(Chunk(KINDS[header[1]], header[12], start, at, at + header[14]))
            at += header[14]
    return chunks


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1:]
