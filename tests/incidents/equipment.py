"""Disks, swap, networks and real servers. Stage.need() sets up the lasting ones once for a boot."""

import textwrap

NEAR, FAR = "192.0.2.1", "192.0.2.2"  # the two ends of a veth pair inside the guest
FAR_AWAY = {"NetworkNamespacePath": "/run/netns/far"}


def null_disks(stage):
    stage.sh("modprobe null_blk nr_devices=0; mount -t configfs none /sys/kernel/config")


def null_disk(stage, number, latency_ms):
    """A disk in memory that serves one request at a time, of at most 64 KiB."""
    stage.need(null_disks)
    folder = f"/sys/kernel/config/nullb/nullb{number}"
    settings = {"size": 256, "memory_backed": 1, "max_sectors": 128}
    if latency_ms:
        settings |= {"irqmode": 2, "completion_nsec": latency_ms * 10**6, "hw_queue_depth": 1}
    for name, value in (settings | {"power": 1}).items():
        stage.write(f"{folder}/{name}", value)
    return f"/dev/nullb{number}"


def file_system(stage, device, mount):
    stage.sh(f"""mkfs.ext4 -q -b 4096 -N 256 -J size=4 -E nodiscard,lazy_journal_init=1 {device}
        mkdir -m 777 {mount}; mount -o noinit_itable,noatime {device} {mount}; chmod 777 {mount}
        dd if=/dev/zero of={mount}/table bs=1M count=4 conv=fsync status=none""")
    return mount


def slow_disk(stage):
    """The mount of a disk that takes 10 ms for each request. It has a file "table"."""
    return file_system(stage, null_disk(stage, 0, 10), "/mnt/hdd")


def volume(stage):
    """The mount of a quick device-mapper volume, which hang_volume() can stop."""
    stage.sh(f"""modprobe dm-delay
        dmsetup create san --table '0 524288 delay {null_disk(stage, 1, 0)} 0 0'
        dmsetup mknodes""")
    return file_system(stage, "/dev/mapper/san", "/mnt/san")


def hang_volume(stage, delay_ms):
    """Delays each request. The next call lets those that wait go on."""
    script = ("dmsetup reload san --table '0 524288 delay /dev/nullb1 0 {}'\n"
              "dmsetup resume --nolockfs san")
    if delay_ms:
        stage.undo(script.format(0))
    stage.sh(script.format(delay_ms))


def slow_swap(stage):
    device = null_disk(stage, 2, 5)
    stage.sh(f"mkswap -q {device}")
    return device


def compressed_swap(stage):
    stage.sh("modprobe zram; echo 1G >/sys/block/zram0/disksize; mkswap -q /dev/zram0")
    return "/dev/zram0"


def swap_on(stage, kind):
    device = stage.need(kind)
    stage.sh(f"swapon {device}")
    stage.undo(f"swapoff {device}", after_stop=True)


def far_host(stage):
    """A network namespace at the other end of the link eth1. Units join it with FAR_AWAY."""
    stage.sh(f"""ip netns add far; ip link add eth1 type veth peer name eth0 netns far
        ip addr add {NEAR}/24 dev eth1; ip link set eth1 up
        printf 'addr add {FAR}/24 dev eth0\\nlink set eth0 up\\n' | ip -n far -b -
        modprobe -a sch_netem nf_tables""")


def lose_packets(stage, losing):
    """Whether the link loses all that the far host sends."""
    mend = "tc -n far qdisc del dev eth0 root"
    if losing:
        stage.undo(mend)
    stage.sh("tc -n far qdisc add dev eth0 root netem loss 100%" if losing else mend)


def nfs_mount(stage):
    """The mount of a folder that this kernel's own NFS server exports."""
    stage.sh("""modprobe -a nfsd nfsv4 nf_tables; mkdir -p /srv/export /mnt/nfs
        mount -t tmpfs -o size=64M export /srv/export
        mountpoint -q /proc/fs/nfsd || mount -t nfsd nfsd /proc/fs/nfsd
        exportfs -o rw,fsid=0,no_root_squash,no_subtree_check 127.0.0.1:/srv/export
        systemd-run -q --unit exports rpc.mountd -F -N 3
        rpc.nfsd -N 3 -G 10 2; echo Y >/proc/fs/nfsd/v4_end_grace || true
        mount -t nfs4 -o noac 127.0.0.1:/ /mnt/nfs; : >/mnt/nfs/opened""")
    return "/mnt/nfs"


def nginx(stage, name, location, access_log="off"):
    """Listens on port 8080."""
    stage.write("nginx.conf", f"""daemon off; user root; worker_processes 2; pid nginx.pid;
        events {{}}
        http {{ access_log {access_log};
            server {{ listen 127.0.0.1:8080; location / {{ {location}; }} }} }}""")
    stage.unit(name, "nginx", "-p", stage.folder, "-e", "stderr", "-c", "nginx.conf")


def haproxy(stage, name, backend_port):
    """Listens on port 8081."""
    stage.write("haproxy.cfg", textwrap.dedent(f"""\
        global
            maxconn 50
        listen front
            bind 127.0.0.1:8081
            timeout connect 30s
            timeout client 30s
            timeout server 30s
            server one 127.0.0.1:{backend_port}
        """))
    stage.unit(name, "haproxy", "-db", "-f", "haproxy.cfg")


def redis(stage, name, **properties):
    """Listens on port 6379 and on redis.sock."""
    stage.unit(name, "redis-server", "--bind", "127.0.0.1", "--unixsocket", "redis.sock",
               "--save", "", "--loglevel", "warning", "--enable-debug-command", "yes", **properties)


def postgres_cluster(stage):
    """The cluster that Debian's package made, with its log on the volume and trust for all."""
    data, = stage.guest.glob("/var/lib/postgresql/*/main")
    mount = stage.need(volume)
    stage.write(f"{data}/pg_hba.conf", "host all all 127.0.0.1/32 trust\n", 0o644)
    stage.write(f"{data}/pg_ident.conf", "", 0o644)
    stage.write(f"{data}/postgresql.conf", "listen_addresses = '127.0.0.1'\nshared_buffers = 16MB\n"
                "unix_socket_directories = ''\njit = off\n", 0o644)
    stage.sh(f"mv {data}/pg_wal {mount}/; ln -s {mount}/pg_wal {data}/; sync -f {mount}")
    return data


def postgres(stage, name):
    data = stage.need(postgres_cluster)
    program, = stage.guest.glob("/usr/lib/postgresql/*/bin/postgres")
    stage.unit(name, program, "-D", data, User="postgres", KillMode="mixed", KillSignal="SIGINT",
               TimeoutStopSec=60)
