/* The kernel's structs for files, disks and sockets, and how to read a socket's addresses. */
#pragma once

#include "common/perf/sleep_record.h"
#include "daemon/bpf/kernel.bpf.h"

#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define S_IFBLK 0060000
#define S_IFIFO 0010000

#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define SOCK_DGRAM 2
#define IPPROTO_TCP 6
#define TCP_SYN_SENT 2
#define TCP_LISTEN 10

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct list_head {
	struct list_head *next, *prev;
};

struct gendisk {
	char disk_name[SLEEP_NAME_BYTES];
};

struct block_device {
	struct gendisk *bd_disk;
};

struct file_system_type {
	const char *name;
};

struct super_block {
	struct file_system_type *s_type;
	struct block_device *s_bdev;
};

struct file_lock_context {
	struct list_head flc_flock, flc_posix;
};

struct inode {
	unsigned short i_mode;
	unsigned long i_ino;
	struct super_block *i_sb;
	struct file_lock_context *i_flctx;
};

struct bdev_inode {
	struct block_device bdev;
	struct inode vfs_inode;
};

struct address_space {
	struct inode *host;
};

struct qstr {
	const unsigned char *name;
};

struct dentry {
	struct dentry *d_parent;
	struct qstr d_name;
	struct inode *d_inode;
};

struct vfsmount {
	struct dentry *mnt_root;
};

struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
};

struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
};

struct file {
	struct path f_path;
	struct inode *f_inode;
	struct address_space *f_mapping;
	void *private_data;
};

struct in6_addr {
	char bytes[16];
};

struct sock_common {
	__u32 skc_daddr, skc_rcv_saddr;
	__u16 skc_dport, skc_num;
	unsigned short skc_family;
	unsigned char skc_state;
	struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
};

struct upid {
	int nr;
};

struct pid {
	struct upid numbers[1];
};

struct socket {
	struct file *file;
	struct sock *sk;
};

struct sock {
	struct sock_common __sk_common;
	__u16 sk_type, sk_protocol;
	__u32 sk_ack_backlog, sk_max_ack_backlog;
	struct pid *sk_peer_pid;
	struct socket *sk_socket;
};

struct inet_sock {
	__u16 inet_sport;
};

struct tcp_sock {
	__u32 snd_una, snd_nxt;
};

struct sockaddr_un {
	unsigned short sun_family;
};

struct unix_address {
	int len;
	struct sockaddr_un name[0];
};

struct unix_sock {
	struct unix_address *addr;
	struct sock *peer;
};

#pragma clang attribute pop

#define OFFSET_OF(type, member) __builtin_preserve_field_info(((type *)0)->member, 0)
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-OFFSET_OF(type, member)))

static __always_inline __u64 read_word(const void *address)
{
	__u64 word = 0;
	bpf_probe_read_kernel(&word, sizeof(word), address);
	return word;
}

static __always_inline __u64 socket_id(struct sock *sock)
{
	return BPF_CORE_READ(sock, sk_socket, file, f_inode, i_ino);
}

/* `ends` starts zeroed. */
static __always_inline void read_socket_ends(struct sock *sock, struct socket_ends *ends)
{
	struct sock_common *common = (void *)sock;
	ends->family = BPF_CORE_READ(common, skc_family);
	ends->protocol = BPF_CORE_READ(sock, sk_protocol);
	if (ends->family != AF_INET && ends->family != AF_INET6)
		return;

	/* Unlike skc_num, this outlasts a connection's failure. */
	ends->local_port = BPF_CORE_READ((struct inet_sock *)sock, inet_sport);
	ends->peer_port = BPF_CORE_READ(common, skc_dport);
	if (ends->family == AF_INET) {
		bpf_core_read(ends->local, 4, &common->skc_rcv_saddr);
		bpf_core_read(ends->peer, 4, &common->skc_daddr);
	} else if (bpf_core_field_exists(common->skc_v6_daddr)) {
		bpf_core_read(ends->local, 16, &common->skc_v6_rcv_saddr);
		bpf_core_read(ends->peer, 16, &common->skc_v6_daddr);
	}
}
