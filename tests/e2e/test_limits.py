"""Past a limit comes a refusal that names it, within a cap on memory and CPU time."""

import os
import struct
import subprocess
import zlib

import pytest

from lib import dat_writer
from lib.dat_writer import DatWriter
from lib.paths import SOURCE, TRACECTL, TRACEDD
from lib.process import run
from lib.protocol import Client

MIB = 2**20
CAP_MIB = 512
CAP_SECONDS = 20
BOMB_BYTES = 2048 * MIB
ABSURD = 2**32 - 1
FIXTURE = SOURCE / "tests/fixtures/version-1.pftrace"

PACKET, DEFLATED, ZSTD, CHUNK, CHECK = 1, 50, 133, 20000, 20001
CHUNK_FIELDS = {"kind": 1, "cpu_plus_one": 2, "start_ns": 3, "n_events": 5, "machine": 12,
                "body_bytes": 14, "plain_bytes": 15}
BODY_CHECK = 16


def cap():
    """A command that execs its arguments under the caps, and the environment that it needs."""
    wrapper = ["prlimit", f"--cpu={CAP_SECONDS}"]
    # A sanitizer reserves terabytes, so it has to apply the cap itself.
    if b"san_init" not in TRACECTL.read_bytes():
        wrapper.append(f"--data={CAP_MIB * MIB}")
    options = (f":hard_rss_limit_mb={CAP_MIB}:max_allocation_size_mb={CAP_MIB}"
               ":quarantine_size_mb=16")
    return wrapper, {"ASAN_OPTIONS": os.environ["ASAN_OPTIONS"] + options}


@pytest.fixture
def capped(tmp_path):
    wrapper, env = cap()

    def call(*arguments, program=TRACECTL):
        result = run(*wrapper, program, *arguments, cwd=tmp_path, env=os.environ | env, check=False)
        assert 0 <= result.returncode <= 2, result.describe("broke a cap")
        return result

    return call


@pytest.fixture
def capped_daemon(stopped_daemon):
    wrapper, env = cap()
    return stopped_daemon.start(env=env, wrapper=wrapper)


@pytest.fixture(scope="module")
def zstd_bomb():
    with subprocess.Popen(["head", "-c", str(BOMB_BYTES), "/dev/zero"],
                          stdout=subprocess.PIPE) as zeros:
        return run("zstd", "-1", stdin=zeros.stdout).stdout_bytes


def deflate_bomb():
    """An unfinished stream: a block that starts afresh can be repeated."""
    packer = zlib.compressobj()
    first, block = (packer.compress(bytes(MIB)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + block * (BOMB_BYTES // MIB)


def assert_refused(result, words):
    assert result.returncode != 0 and words in result.stderr, result.describe(f"lacks '{words}'")


def varint(number):
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def field(tag, content):
    return varint(tag << 3 | 2) + varint(len(content)) + content


def checksum(tag, content):
    return varint(tag << 3 | 5) + struct.pack("<I", zlib.crc32(content))


def with_chunk(path, body, **claims):
    """Saves a sound trace, cut short after one more chunk whose checksums are right."""
    claims = {"kind": 1, "cpu_plus_one": 1, "n_events": 1, "body_bytes": len(body)} | claims
    header = b"".join(varint(CHUNK_FIELDS[name] << 3) + varint(n) for name, n in claims.items())
    header += checksum(BODY_CHECK, body)
    sound = FIXTURE.read_bytes()
    [trailer_offset] = struct.unpack_from("<Q", sound, len(sound) - 24)
    path.write_bytes(sound[:trailer_offset] +
                     field(PACKET, field(CHUNK, header) + checksum(CHECK, header)) + body)
    return path


@pytest.mark.parametrize("claims", [
    {"plain_bytes": MIB},
    {"plain_bytes": BOMB_BYTES},
    {"plain_bytes": MIB, "n_events": 2**60},
    {"plain_bytes": MIB, "cpu_plus_one": ABSURD},
    {"plain_bytes": MIB, "body_bytes": 2**60},
    {"plain_bytes": MIB, "machine": ABSURD},
], ids=lambda claims: ",".join(f"{name}={n}" for name, n in claims.items()))
def test_a_chunk_that_lies_about_its_size_costs_only_itself(capped, tmp_path, zstd_bomb, claims):
    start_ns = capped("info", "--json", FIXTURE).json()["start_ns"]
    path = with_chunk(tmp_path / "t", field(PACKET, field(ZSTD, zstd_bomb)), start_ns=start_ns,
                      **claims)
    result = capped("print", path)
    assert "damaged" in result.stderr
    assert capped("print", "--json", path).stdout.count('"event"') == \
        capped("print", "--json", FIXTURE).stdout.count('"event"')
    report = capped("report", "summary", path)
    assert "damaged" in report.stdout + report.stderr


@pytest.mark.parametrize("tag", [ZSTD, DEFLATED])
def test_a_bomb_in_a_trace_of_perfettos_recorder(capped, tmp_path, zstd_bomb, tag):
    bomb = zstd_bomb if tag == ZSTD else deflate_bomb()
    (tmp_path / "t").write_bytes(field(PACKET, field(tag, bomb)))
    assert_refused(capped("info", "t"), "limit of 64 MiB")


def one_event(**layout):
    dat = DatWriter(**layout)
    dat.instances[""] = [[dat.page(10**9, [dat.job(100, -1)])]]
    return dat


@pytest.mark.parametrize("claim, words", [(BOMB_BYTES, "limit of 256 MiB"),
                                          (MIB, "does not unpack")])
def test_a_bomb_in_a_trace_dat(capped, tmp_path, monkeypatch, zstd_bomb, claim, words):
    dat = one_event(version=7, compression="zstd")
    monkeypatch.setattr(dat, "packed",
                        lambda plain: struct.pack("<II", len(zstd_bomb), claim) + zstd_bomb)
    assert_refused(capped("import", dat.save(tmp_path / "t.dat"), "-o", "t"), words)


@pytest.mark.parametrize("marker, offset, words", [
    (b"header_page\0", 12, "bytes should follow"),
    (b"name: bprint", -12, "ftrace's own formats"),
    (b"demo\0", -4, "the event formats"),
    (dat_writer.KALLSYMS, -4, "bytes should follow"),
    (b"options  \0", -4, "no machine has"),
    (b"tracing6\0", 11, "a page cannot have"),
    (b"flyrecord\0", 18, "cut short"),
], ids=["text", "formats", "groups", "symbols", "CPUs", "page", "data"])
def test_an_absurd_count_in_a_trace_dat(capped, tmp_path, marker, offset, words):
    path = one_event().save(tmp_path / "t.dat")
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.index(marker) + offset, ABSURD)
    path.write_bytes(content)
    assert_refused(capped("import", path, "-o", "t"), words)
    assert not (tmp_path / "t").exists()


@pytest.mark.parametrize("before, after", [("(", ")"), ("~", ""), ("(int)", ""), ("1 ? ", " : 0")])
@pytest.mark.parametrize("depth", [4, 20_000])
def test_a_deep_expression_costs_only_its_names(capped, tmp_path, before, after, depth):
    dat = one_event()
    dat.job_result = before * depth + "REC->result" + after * depth
    capped("import", dat.save(tmp_path / "t.dat"), "-o", "t").check()
    [event] = capped("print", "--json", "t").json_lines()
    assert event["fields"]["result"] == -1
    assert event["names"].get("result") == ("FAILED" if depth == 4 else None)


@pytest.mark.parametrize("text, words", [
    ("#" * MIB, "limit of 256 KiB"),
    ("[Session]\nEvent=" + "x" * 5000, "longer than 4096"),
    ("[Session]\n" + "Event=a\n" * 2000, "limit is 1024"),
    ("[Session]\nRing=99999999999999999999999G", "too large"),
    ("[Session]\nCpus=0-4000000000", "below 1024"),
], ids=["file", "value", "list", "number", "CPUs"])
def test_an_oversized_configuration(capped, tmp_path, text, words):
    (tmp_path / "sessions.d").mkdir()
    (tmp_path / "sessions.d/s.conf").write_text(text)
    (tmp_path / "tracedd.conf").write_text("[Daemon]\n")
    assert_refused(capped("--check-config", "--config", "tracedd.conf", program=TRACEDD), words)


def test_a_configuration_without_an_end(capped):
    assert_refused(capped("--check-config", "--config", "/dev/zero", program=TRACEDD), "256 KiB")


@pytest.mark.parametrize("spec, words", [
    ('events { pattern: "a" } ' * 20_000, "limit is 1024"),
    ("pids: 1 " * 100_000, "limit is 4096"),
    ('cpus: "' + "0," * 100_000 + '"', "limit is 4096"),
    (f"ring_bytes: {2**40}", "Budget"),
    (f"buffer_per_cpu_bytes: {2**40}", "Budget"),
    (f"ring_bytes: {2**64 - 1}", "too large"),
    ('events { pattern: "sched/sched_switch" filter: "' + "(" * 2000 + '" }', "filter"),
    ('events { pattern: "' + "*a" * 2000 + '" }', "no event"),
], ids=["events", "pids", "text", "ring", "buffers", "number", "filter", "glob"])
def test_an_oversized_request(capped_daemon, spec, words):
    with Client(capped_daemon.socket) as client:
        answer = client.ask(
            f'version: 1 start {{ spec {{ name: "s" pids: {os.getpid()} {spec} }}}}')
    assert "failure {" in answer and words in answer, answer[:1000]
    assert capped_daemon.tracectl.json("status")["sessions"] == []


def test_a_frame_that_claims_a_gigabyte(capped_daemon):
    with Client(capped_daemon.socket) as client:
        client.socket.sendall(struct.pack("<I", 1 << 30))
        assert "limit of 262144" in client.receive()
        assert client.receive() is None
