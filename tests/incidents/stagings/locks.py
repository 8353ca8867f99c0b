"""Stalls on locks: a program's own, the kernel's, and those on files."""

from .. import equipment
from ..catalog import staging


@staging("lock", "accounts", culprit="accounts", comm="reload")
def lock_mutex_sleeping_holder(s):
    """A thread sleeps with the mutex that each connection's thread of a C server needs."""
    s.c("accounts", "serve conn accounts.sock: lock_table; compute 1; unlock_table",
        "cued reload: lock_table; pause_for 2300; unlock_table")
    s.ready()
    s.c("tellers", *(f"chore teller {pause}: ask accounts.sock" for pause in (50, 70, 110)))
    s.steady()
    s.cue()
    s.expect_stack("futex_wait", threads=5)  # Two are always idle there.


@staging("lock", "catalog", culprit="catalog", comm="reindexer")
def lock_java_monitor(s):
    """A Java pool waits for a monitor whose holder computes."""
    s.java("catalog", "monitor", 3, "-XX:+UseG1GC", "-Xmx64m")
    s.steady()
    s.expect_cpu_time()
    s.cue()


@staging("lock", "payroll", culprit="payroll", comm="totals")
def lock_python_interpreter(s):
    """A thread keeps Python's interpreter lock through one long call."""
    s.python("payroll", """
        from itertools import takewhile
        on_cue("totals", lambda: sum(takewhile((time.time() + 2).__gt__, iter(time.time, None))))
        loop(lambda: compute(0.002))""")
    s.steady()
    s.expect_cpu_time()
    s.cue()


@staging("lock", "stock", culprit="stock")
def lock_postgres_row(s):
    """A PostgreSQL session waits for a row that another has locked, and sleeps on."""
    equipment.postgres(s, "stock")
    s.client("picker", """
        sql, other = postgres(), postgres()
        sql("set synchronous_commit = off; create table if not exists stock as select 0 as n")
        update = "update stock set n = n + 1"
        other(f"set synchronous_commit = off; {update}; select pg_sleep(0)")
        sql("set log_lock_waits = on")
        on_cue("audit", lambda: other(f"{update}; select pg_sleep(2.3)"))
        loop(lambda: sql(update), 0.08)""")
    s.steady()
    s.expect_rise(f"{s.folder}/log", r"acquired ShareLock .* after ([\d.]+) ms", 1200)
    s.cue()


@staging("lock", "dialer", culprit="compactor")
def lock_semaphore(s):
    """Another unit computes while it holds a System V semaphore."""
    s.c("dialer", "events dialer: take_semaphore; compute 1; give_semaphore")
    s.c("compactor", "cued compact: take_semaphore; compute_until 1900; give_semaphore")
    s.steady()
    s.cue()
    s.expect_stack("semtimedop")


@staging("kernel-lock", "journal", culprit="preloader")
def kernel_lock_inode(s):
    """One huge write by another unit holds the inode lock of a file that Python appends to."""
    s.sh("mkdir shm; mount -t tmpfs -o size=1300M shm shm")
    s.undo(f"umount {s.folder}/shm", after_stop=True)
    s.python("journal", "log = open('shm/data', 'ab', 0); loop(lambda: log.write(b'entry'))",
             CPUAffinity=1)
    s.c("preloader", "cued preload: write_huge shm/data 2000", CPUAffinity=1)
    s.steady()
    s.cue()
    s.expect_stack("file_write_iter")


@staging("kernel-lock", "vectors", culprit="vectors", comm="warmup")
def kernel_lock_mmap(s):
    """A thread that prefaults an arena holds the mmap lock, which each request of a pool needs."""
    s.c("vectors", "pool search 2: map_buffer; compute 1", "cued warmup: prefault 2800")
    s.steady()
    s.cue()
    s.expect_stack("vm_mmap_pgoff|__vm_munmap")


@staging("file-lock", "postbox", culprit="rotate")
def file_lock_script(s):
    """flock(1) holds a C pool's lock file around a script."""
    s.c("postbox", "pool deliver 3: lock_file mailbox; compute 2; unlock_file")
    s.steady()
    s.cue()
    s.unit("rotate", "flock", "mailbox", "sh", "-c", "sleep 1; sleep 1.1")
    s.expect_stack("locks_lock_inode_wait")


@staging("file-lock", "billing", culprit="verifier")
def file_lock_java_range(s):
    """Another unit computes while it holds a POSIX lock that a Java service needs."""
    s.java("billing", "journal", 1, "-XX:+UseSerialGC")
    s.c("verifier", "cued verify: lock_range journal; compute_until 2400; unlock_file")
    s.steady()
    s.cue()
    s.expect_stack("fcntl_setlk")
