"""Stalls for memory, and a runtime's pauses to collect it."""

from .. import equipment
from ..catalog import staging


def limit(s, cgroup, name, headroom_mib):
    used = int(s.guest.read(f"{cgroup}/memory.current"))
    s.setting(f"{cgroup}/{name}", used + (headroom_mib << 20))


def expect_memory_pressure(s):
    s.expect_rise(f"{s.cgroup(s.victim)}/memory.pressure", r"^some .*total=(\d+)", 1.1e6)


@staging("reclaim", "importer")
def reclaim_own_limit(s):
    """A C service grows at its memory.max, and compresses a page into swap for each new one."""
    equipment.swap_on(s, equipment.compressed_swap)
    s.c("importer", "loop import: compute 2; @grow_until 2200", "first load: grow 4")
    s.steady()
    limit(s, s.cgroup("importer"), "memory.max", 1)
    expect_memory_pressure(s)
    s.cue()


@staging("reclaim", "reports", tolerated=("hoarder",))
def reclaim_shared_limit(s):
    """A Python pool allocates in a slice that a neighbour has filled, and swaps that one out."""
    equipment.swap_on(s, equipment.compressed_swap)
    s.python("reports", """
        rows, row = [], bytes(b"wxyz"[n % 4] for n in os.urandom(4096))
        pool(lambda: repeat(lambda: rows.append(row * 64)) if cued() else compute(0.002), 1)""",
             Slice="shared.slice")
    s.c("hoarder", "first hoard: grow 40", Slice="shared.slice")
    s.steady()
    limit(s, "/sys/fs/cgroup/shared.slice", "memory.max", 1)
    expect_memory_pressure(s)
    s.cue()


def exceed_memory_high(s):
    cgroup = s.cgroup(s.victim)
    s.steady()
    limit(s, cgroup, "memory.high", 2)
    s.expect_rise(f"{cgroup}/memory.events", r"^high (\d+)", 1)
    s.cue()
    s.expect_stack("mem_cgroup_handle_over_high")
    s.hold(1.9)
    s.write(f"{cgroup}/memory.high", "max")


@staging("memory-throttled", "transcoder")
def memory_high_c_pool(s):
    """A thread of a C pool allocates past memory.high, with no swap."""
    s.c("transcoder", "pool codec 3: compute 2; @grow 12")
    exceed_memory_high(s)


@staging("memory-throttled", "uploads")
def memory_high_go(s):
    """A Go HTTP server buffers an upload past memory.high, with no swap."""
    s.go("uploads", "grow", 16, "127.0.0.1:7002")
    s.python("browser", "loop(lambda: http_get(7002), 0.1)")
    exceed_memory_high(s)


@staging("page-in", "finder")
def page_in_mapped_index(s):
    """A C service walks a mapped index that has left the page cache, on a slow disk."""
    disk = s.need(equipment.slow_disk)
    s.c("finder", f"pool query 2: compute 2; @read_mapped {disk}/table 2200")
    s.steady()
    s.expect_rise(f"{s.cgroup('finder')}/memory.stat", r"^pgmajfault (\d+)", 20)
    s.cue()
    s.expect_stack("filemap_fault")


@staging("page-in", "recommend")
def page_in_swap(s):
    """A Python service touches a table that was swapped out to a slow disk."""
    equipment.swap_on(s, equipment.slow_swap)
    s.setting("/proc/sys/vm/page-cluster", 0)
    s.python("recommend", """
        import mmap
        table = mmap.mmap(-1, 2 << 20, mmap.MAP_PRIVATE)
        table.madvise(mmap.MADV_NOHUGEPAGE)
        table.write(b"x" * len(table))
        PAGEOUT = 21
        table.madvise(PAGEOUT)
        time.sleep(1)
        pages = iter(range(0, len(table), 4096))
        events(lambda: repeat(lambda: table[next(pages, 0)]) if cued() else compute(0.002))""")
    s.steady()
    s.write(f"{s.cgroup('recommend')}/memory.reclaim", "2M")  # Drops what was written to swap.
    s.cue()
    s.expect_stack("do_swap_page")


def expect_java_pauses(s):
    s.steady()
    s.expect_rise(f"{s.folder}/gc.log", r"Pause.* ([\d.]+)ms$", 1300)
    s.cue()


@staging("runtime-pause", "inventory")
def pause_java_full_collections(s):
    """Full collections by the serial collector stop a Java pool."""
    s.java("inventory", "collect", 3, "-XX:+UseSerialGC", "-Xmx128m", "-Xms128m",
           "-Xlog:gc:gc.log")
    expect_java_pauses(s)


@staging("runtime-pause", "bookings")
def pause_java_full_heap(s):
    """A Java service allocates in a heap that is nearly full, under the parallel collector."""
    s.java("bookings", "allocate", 2, "-XX:+UseParallelGC", "-XX:-UseGCOverheadLimit", "-Xmx20m",
           "-Xms20m", "-Xmn8m", "-Xlog:gc:gc.log")
    expect_java_pauses(s)
