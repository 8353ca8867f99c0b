"""Stalls on disks and file systems."""

from .. import equipment
from ..catalog import staging

ORDERS = """
    sql = postgres()
    sql("create table if not exists orders (n int)")
    loop(lambda: sql("insert into orders values (1)"), 0.08)"""


def scratch_on(s, kind):
    """A folder on that disk, for this staging alone."""
    folder = f"{s.need(kind)}/work"
    s.write(f"{folder}/made", "")
    s.undo(f"rm -rf {folder}; sync -f {s.need(kind)}", after_stop=True)
    return folder


def hang_volume_under(s, pattern):
    s.steady()
    s.cue()
    equipment.hang_volume(s, 20000)
    s.expect_stack(pattern)
    s.hold()
    equipment.hang_volume(s, 0)


@staging("disk", "orders", tolerated=("",))
def disk_postgres_commit(s):
    """The volume with PostgreSQL's log stops answering."""
    equipment.postgres(s, "orders")
    s.client("till", ORDERS)
    hang_volume_under(s, "ext4_sync_file")


@staging("disk", "ledger", culprit="archiver")
def disk_busy_neighbour(s):
    """A C service's fsync waits behind the 17 MiB that another unit writes to a slow disk."""
    folder = scratch_on(s, equipment.slow_disk)
    # A deep queue that is served in order, as a RAID controller has.
    queue = "/sys/block/nullb0/queue"
    s.write(f"{queue}/scheduler", "mq-deadline")
    for name, value in {"nr_requests": 512, "wbt_lat_usec": 0, "iosched/write_expire": 0,
                        "iosched/fifo_batch": 1}.items():
        s.setting(f"{queue}/{name}", value)
    s.c("ledger", f"loop journal 60: append {folder}/journal 300; commit")
    s.c("archiver", f"cued tar: append {folder}/dump {17 << 20}; commit")
    s.steady()
    s.cue()
    s.expect_stack("ext4_sync_file")


@staging("disk", "archive")
def disk_many_reads(s):
    """One request of a C server makes two hundred direct reads from a slow disk."""
    disk = s.need(equipment.slow_disk)
    s.c("archive", f"serve conn 127.0.0.1:7003: compute 1; @read_uncached {disk}/table 2200")
    s.ready()
    s.c("reader", "chore reader 50: ask 127.0.0.1:7003")
    s.steady()
    s.cue()
    s.expect_stack("iomap_dio|ext4_file_read_iter")


@staging("disk", "tracker", tolerated=("",))
def disk_behind_mutex(s):
    """A C pool waits for a mutex, whose holder waits for a volume that has stopped answering."""
    folder = scratch_on(s, equipment.volume)
    s.c("tracker", "pool track 3: lock_table; compute 1; unlock_table",
        f"chore checkpoint 150: lock_table; append {folder}/state 100; commit; unlock_table")
    hang_volume_under(s, "ext4_sync_file")


def throttle_io(s, device, limit, pattern):
    number = s.guest.read(f"/sys/block/{device}/dev").strip()
    s.steady()
    s.expect_rise(f"{s.cgroup(s.victim)}/io.pressure", r"^some .*total=(\d+)", 1e6)
    s.write(f"{s.cgroup(s.victim)}/io.max", f"{number} {limit}")
    s.cue()
    s.expect_stack(pattern)
    s.hold(2.8)
    s.write(f"{s.cgroup(s.victim)}/io.max", f"{number} riops=max wbps=max")


@staging("io-throttled", "tiles")
def io_max_reads(s):
    """A C event loop's direct reads from a quick disk meet a limit of 10 a second."""
    s.c("tiles", "events tiles: compute 1; @read_uncached /usr/bin/bash 2200", IOAccounting="yes")
    throttle_io(s, "vda", "riops=10", "iomap_dio|ext4_file_read_iter")


@staging("io-throttled", "spooler")
def io_max_commit(s):
    """A Go service writes and syncs 1 MiB under a limit of 450 KiB a second."""
    s.go("spooler", "commit", "/var/tmp/spool", IOAccounting="yes")
    throttle_io(s, "vda", f"wbps={450 << 10}", "ext4_sync_file")


@staging("dirty-throttled", "exporter")
def dirty_own_writes(s):
    """A C service writes to a slow disk faster than that can take."""
    folder = scratch_on(s, equipment.slow_disk)
    s.setting("/proc/sys/vm/dirty_ratio", 20)
    s.write("/proc/sys/vm/dirty_bytes", 4 << 20)
    s.c("exporter", f"pool export 2: compute 2; @append_until {folder}/export 2200")
    s.steady()
    s.cue()
    s.expect_stack("balance_dirty_pages")


@staging("dirty-throttled", "eventlog", culprit="restore")
def dirty_neighbour(s):
    """Another unit fills the allowance of dirty pages, and a Python service's writes must wait."""
    folder = scratch_on(s, equipment.slow_disk)
    s.python("eventlog", f"""
        log = open("{folder}/events", "ab", 0)
        def flush():
            time.sleep(0.1)
            repeat(lambda: log.write(bytes(4096)))
        loop(lambda: flush() if cued() else log.write(bytes(100)))""")
    s.c("restore", f"cued untar: append_until {folder}/restored 2400")
    s.steady()
    s.setting("/proc/sys/vm/dirty_ratio", 20)
    s.write("/proc/sys/vm/dirty_bytes", 4 << 20)
    s.cue()
    s.expect_stack("balance_dirty_pages")


def freeze(s, unit, *command):
    s.undo("fsfreeze -u /mnt/san")
    s.steady()
    s.cue()
    s.unit(unit, *command)
    s.expect_stack("percpu_rwsem_wait")


@staging("fs-frozen", "metering", culprit="snapshot")
def frozen_go_log(s):
    """A script freezes the file system that a Go service logs to."""
    s.go("metering", "log", f"{scratch_on(s, equipment.volume)}/log")
    freeze(s, "snapshot", "sh", "-c", "fsfreeze -f /mnt/san; sleep 2; fsfreeze -u /mnt/san")


@staging("fs-frozen", "static", culprit="guest-tools")
def frozen_nginx_log(s):
    """A resident agent freezes the file system with nginx's access log."""
    log = f"{scratch_on(s, equipment.volume)}/access.log"
    equipment.nginx(s, "static", "return 200 ok", access_log=log)
    s.client("crawler", "loop(lambda: http_get(8080))")
    s.python("guest-tools", """
        import fcntl
        def snapshot(mount=os.open("/mnt/san", os.O_RDONLY), FREEZE=0xC0045877, THAW=0xC0045878):
            fcntl.ioctl(mount, FREEZE)
            time.sleep(STALL_S)
            fcntl.ioctl(mount, THAW)
        on_cue("freezer", snapshot)
        ready()
        idle()""")
    s.undo("fsfreeze -u /mnt/san")
    s.steady()
    s.cue()
    s.expect_stack("percpu_rwsem_wait")


def await_fuse(s):
    s.undo(f"umount -l {s.folder}/mount", after_stop=True)
    s.wait(lambda: f"{s.folder}/mount" in s.guest.read("/proc/mounts"), "the mount")


@staging("fuse", "gallery", culprit="bucketfs")
def fuse_rate_limit(s):
    """A C pool reads through bindfs, which sleeps to keep to a rate."""
    s.sh("modprobe fuse; mkdir real mount; truncate -s 1M real/photo")
    s.unit("bucketfs", "bindfs", "-f", "--read-rate=24k", "real", "mount")
    await_fuse(s)
    s.c("gallery", "pool photo 2: append mount/seen 10; @read_uncached mount/photo 2200")
    s.steady()
    s.cue()
    s.expect_stack("request_wait_answer")


@staging("fuse", "quota", culprit="vaultfs")
def fuse_busy_server(s):
    """A Python service's statfs waits for a FUSE server that is computing."""
    s.sh("modprobe fuse; mkdir mount")
    s.python("vaultfs", """
        from _struct import pack, unpack_from
        INIT, STATFS, ENOSYS = 26, 17, 38
        device = os.open("/dev/fuse", os.O_RDWR)
        os.set_inheritable(device, True)
        os.system(f"mount -it fuse -o fd={device},rootmode=40000,user_id=0,group_id=0 vault mount")
        ready()
        while True:
            _, operation, unique = unpack_from("IIQ", os.read(device, 1 << 20))
            compute(STALL_S if cued() else 0.001)
            body = {INIT: pack("II56x", 7, 31), STATFS: bytes(80)}.get(operation, b"")
            os.write(device, pack("IiQ", 16 + len(body), 0 if body else -ENOSYS, unique) + body)""")
    await_fuse(s)
    s.python("quota", "events(lambda: os.statvfs('mount'))")
    s.steady()
    s.cue()
    s.expect_stack("request_wait_answer")


@staging("nfs", "homes", tolerated=("",))
def nfs_server_unreachable(s):
    """A firewall rule cuts a Python pool off from its NFS server."""
    s.python("homes", f"pool(lambda: os.statvfs('{s.need(equipment.nfs_mount)}'))")
    s.steady()
    s.undo("nft delete table ip cut")
    s.cue()
    s.sh("nft 'table ip cut { chain input { type filter hook input priority 0; "
         "tcp dport 2049 drop; }; }'")
    s.expect_stack("rpc_wait_bit_killable|rpc_execute")
    s.hold(1.7)
    s.sh("nft delete table ip cut")


@staging("nfs", "builds", tolerated=("",))
def nfs_slow_link(s):
    """A C service writes to NFS in many round trips, each of which has become slow."""
    mount = s.need(equipment.nfs_mount)
    s.c("builds", f"loop store 80: append {mount}/out 100; @append_until {mount}/out 2000")
    s.steady()
    s.undo("tc qdisc del dev lo root")
    s.sh("tc qdisc add dev lo root netem delay 40ms")
    s.cue()
    s.expect_stack(r"nfs_file_write|rpc_wait_bit_killable")
    s.hold()
    s.sh("tc qdisc del dev lo root")
