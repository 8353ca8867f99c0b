/* Ring-buffer pages of 256 bytes. Whatever the transcoder makes of them must decode. */
#include "common/base/text.h"
#include "tests/fuzz/transcode.h"

#define COMMON \
	"field:u16 common_type; offset:0; size:2;\n" \
	"field:u8 common_flags; offset:2; size:1;\n" \
	"field:u8 common_preempt_count; offset:3; size:1;\n" \
	"field:int common_pid; offset:4; size:4; signed:1;\n"

static const struct {
	const char *group, *text;
} samples[] = {
	{ "sched",
	  "name: sched_switch\nID: 1\n" COMMON "field:char prev_comm[16]; offset:8; size:16;\n"
	  "field:int prev_pid; offset:24; size:4; signed:1;\n"
	  "field:int prev_prio; offset:28; size:4; signed:1;\n"
	  "field:long prev_state; offset:32; size:8; signed:1;\n"
	  "field:char next_comm[16]; offset:40; size:16;\n"
	  "field:int next_pid; offset:56; size:4; signed:1;\n"
	  "field:int next_prio; offset:60; size:4; signed:1;\n" },
	{ "sched", "name: sched_waking\nID: 2\n" COMMON "field:char comm[16]; offset:8; size:16;\n"
		   "field:int pid; offset:24; size:4; signed:1;\n"
		   "field:int prio; offset:28; size:4; signed:1;\n"
		   "field:int target_cpu; offset:32; size:4; signed:1;\n" },
	{ "test", "name: places\nID: 3\n" COMMON "field:__data_loc char[] text; offset:8; size:4;\n"
		  "field:__rel_loc u8[] bytes; offset:12; size:4;\n" },
	{ "ftrace",
	  "name: kernel_stack\nID: 4\n" COMMON "field:int size; offset:8; size:4; signed:1;\n"
	  "field:unsigned long caller[8]; offset:16; size:64;\n" },
	{ "ftrace", "name: print\nID: 5\n" COMMON "field:char buf[]; offset:8; size:0;\n" },
	{ "raw_syscalls",
	  "name: sys_enter\nID: 6\n" COMMON "field:long id; offset:8; size:8; signed:1;\n"
	  "field:unsigned long args[6]; offset:16; size:48;\n" },
	{ "workqueue",
	  "name: workqueue_execute_start\nID: 7\n" COMMON "field:void * work; offset:8; size:8;\n"
	  "field:void * function; offset:16; size:8;\n"
	  "print fmt: \"%p %ps\", REC->work, REC->function\n" },
	{ "block", "name: block_touch_buffer\nID: 8\n" COMMON "field:dev_t dev; offset:8; size:4;\n"
		   "field:sector_t sector; offset:16; size:8;\n"
		   "field:size_t size; offset:24; size:8;\n" },
	{ "test", "name: constant\nID: 9\n" COMMON "field:const char * text; offset:8; size:8;\n"
		  "print fmt: \"%s\", REC->text\n" },
};

/* Records take the transcoder's short cuts only if their head is the usual one. */
static void transcode(const uint8_t *data, size_t size, bool has_usual_head)
{
	struct format *formats[ARRAY_SIZE(samples)];
	for (size_t i = 0; i < ARRAY_SIZE(samples); i++) {
		char text[1024];
		text_copy(text, sizeof(text), samples[i].text);
		if (!has_usual_head)
			*strstr(text, "preempt_count") = 'x';
		if (format_parse(samples[i].group, text, strlen(text), &formats[i], NULL) < 0)
			abort();
	}

	transcode_and_read(formats, ARRAY_SIZE(formats), data, size, 256);
	array_foreach(format, formats)
		format_free(*format);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	transcode(data, size, true);
	transcode(data, size, false);
	return 0;
}
