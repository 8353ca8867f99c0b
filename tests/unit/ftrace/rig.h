/*
 * Records go into pages as the kernel would write them, through a transcoder into chunks, and back
 * through a cursor into lines of text. Any failure fails the test.
 */
#pragma once

#include "common/ftrace/event_cursor.h"
#include "common/ftrace/transcoder.h"
#include "tests/unit/unit.h"

#define RIG_CPU 3
#define RIG_START_NS 1000

/* The functions at these addresses are "alpha" and "beta"; the string is "constant". */
#define ADDRESS_ALPHA UINT64_C(0xffffffff81000100)
#define ADDRESS_BETA UINT64_C(0xffffffff81000200)
#define ADDRESS_STRING UINT64_C(0xffffffff82000000)
#define ADDRESS_PRINTK UINT64_C(0xffffffff82000100) /* "n=%d s=%s" */

#define FIELD(declaration, offset, size, sign) \
	"\tfield:" declaration ";\toffset:" #offset ";\tsize:" #size ";\tsigned:" #sign ";\n"
#define COMMON_FIELDS \
	FIELD("unsigned short common_type", 0, 2, 0) \
	FIELD("unsigned char common_flags", 2, 1, 0) \
	FIELD("unsigned char common_preempt_count", 3, 1, 0) \
	FIELD("int common_pid", 4, 4, 1)
#define FORMAT(name, id, fields, print) \
	"name: " name "\nID: " #id "\nformat:\n" COMMON_FIELDS "\n" fields "\nprint fmt: " print \
	"\n"

struct rig_options {
	size_t page_bytes; /* 4096 if 0 */
	unsigned long_bytes; /* 8 if 0 */
	size_t chunk_bytes;
	bool resumed, lifetimes_only;
	uint64_t (*count_lost)(void *userdata, uint64_t stored);
};

struct rig {
	struct rig_options options;
	struct catalog *catalog;
	struct kernel_names *names;
	struct plan_set *plans;
	struct chunk_codec *codec;
	struct transcoder *transcoder;

	struct chunk_sink sink;
	struct chunk **chunks;
	size_t n_chunks, capacity;

	struct buffer records; /* of the open page */
	uint64_t page_ns, last_ns;
	struct buffer text;
};

struct rig *rig_new(struct rig_options options);
void rig_free(struct rig *rig);
DEFINE_CLEANUP(struct rig *, rig_free);

const struct event_type *rig_add_format(struct rig *rig, const char *group, const char *text);

/* Adds a record whose size is rounded up to whole words, and feeds the page when it is full. */
void rig_record(struct rig *rig, uint64_t ts_ns, const void *bytes, size_t size);
/* Adds the header of any kind of record, and one word more. */
void rig_put_header(struct rig *rig, uint32_t type, uint32_t delta, uint32_t word);
/* Feeds the open page, with these bits added to its commit word and a count behind its records. */
void rig_end_page(struct rig *rig, uint64_t commit_bits, uint64_t n_lost);
/* Feeds the open page if it has records, and flushes. */
void rig_flush(struct rig *rig);
void rig_drop_chunks(struct rig *rig);

/* The packets of a chunk. */
void rig_open(struct rig *rig, size_t index, struct buffer *plain);

/* "1000 tid=7 flags=0/0 group/name a=1 b="text" c=<0aff> d=[1,2]\n" */
void event_put_line(const struct event *event, struct buffer *out);
void packets_put_lines(const struct catalog *catalog, const struct buffer *plain,
		       struct buffer *out);

/*
 * Flushes, and gives a line for each gap and event. It reads with a catalog that was stored and
 * loaded, and with a new cursor for each chunk.
 */
const char *rig_text(struct rig *rig);

/* A record with its common fields filled in. */
struct raw {
	uint8_t bytes[1024];
};
struct raw raw_new(uint16_t id, int32_t tid);
void raw_set(struct raw *raw, size_t offset, size_t size, uint64_t value);
void raw_set_text(struct raw *raw, size_t offset, const char *text);

/* Fills `out` with a random record that is valid for the format. */
void record_put_random(const struct format *format, uint64_t *seed, struct buffer *out);

/* Each format in protos/ftrace/archive for that kernel. */
void archive_visit(const char *kernel,
		   void (*visit)(const char *group, const char *text, void *userdata),
		   void *userdata);
