/* The field numbers of ftrace packets: Perfetto's, and our private ones. See docs/events.md. */
#pragma once

enum {
	TAG_TRACE_PACKET = 1,

	TAG_PACKET_BUNDLE = 1,
	TAG_PACKET_SEQUENCE = 10,
	TAG_PACKET_INTERNED = 12,
	TAG_PACKET_SEQUENCE_FLAGS = 13,
	TAG_PACKET_EVENT_TYPE = 20020,

	TAG_INTERNED_KERNEL_SYMBOL = 26,
	TAG_SYMBOL_IID = 1,
	TAG_SYMBOL_TEXT = 2,

	TAG_BUNDLE_CPU = 1,
	TAG_BUNDLE_EVENT = 2,
	TAG_BUNDLE_LOST = 3,
	TAG_BUNDLE_COMPACT = 4,
	TAG_BUNDLE_CLOCK = 5,
	TAG_BUNDLE_CLOCK_FTRACE_NS = 6,
	TAG_BUNDLE_CLOCK_BOOT_NS = 7,
	TAG_BUNDLE_DESCRIPTOR = 11,
	TAG_BUNDLE_TYPES = 1000,
	TAG_BUNDLE_ORDER = 1001,
	TAG_BUNDLE_SUPPLEMENTS = 1002,
	TAG_BUNDLE_TRUE_NAME = 1003,

	TAG_EVENT_TIMESTAMP = 1,
	TAG_EVENT_TID = 2,
	TAG_EVENT_PRINT = 3,
	TAG_EVENT_SWITCH = 4,
	TAG_EVENT_FLAGS = 5,
	TAG_EVENT_WAKING = 20,
	TAG_EVENT_OLD_GENERIC = 327,
	TAG_EVENT_TYPED_LIMIT = 2048,
	TAG_EVENT_GENERIC_FIRST = 65536,

	/* In a payload, Perfetto reads the tags below the limit. Ours add the field's position. */
	TAG_FIELD_PUBLIC_LIMIT = 32,
	TAG_FIELD_PRIVATE_FIRST = 1000,

	TAG_DESCRIPTOR_TAG = 1,
	TAG_DESCRIPTOR_MESSAGE = 2,
	TAG_DESCRIPTOR_GROUP = 3,
	TAG_MESSAGE_NAME = 1,
	TAG_MESSAGE_FIELD = 2,
	TAG_MESSAGE_FIELD_NAME = 1,
	TAG_MESSAGE_FIELD_NUMBER = 3,
	TAG_MESSAGE_FIELD_TYPE = 5,
};

/* The packed arrays of CompactSched, by tag. */
enum column {
	COLUMN_ORDER = 0, /* not one of them: the bundle's private order stream */
	COLUMN_SWITCH_TIME = 1,
	COLUMN_SWITCH_STATE = 2,
	COLUMN_SWITCH_TID = 3,
	COLUMN_SWITCH_PRIO = 4,
	COLUMN_NAMES = 5, /* not packed: the intern table */
	COLUMN_SWITCH_NAME = 6,
	COLUMN_WAKING_TIME = 7,
	COLUMN_WAKING_TID = 8,
	COLUMN_WAKING_CPU = 9,
	COLUMN_WAKING_PRIO = 10,
	COLUMN_WAKING_NAME = 11,
	COLUMN_WAKING_FLAGS = 12,
	N_COLUMNS,
};

/* The first byte of an event's entry in the order stream. What follows it comes in this order. */
enum {
	ORDER_EVENT = 0,
	ORDER_SWITCH = 1,
	ORDER_WAKING = 2,
	ORDER_STREAM_MASK = 3,
	ORDER_CONTEXT = 1 << 2, /* common_flags and preempt_count changed in this stream */
	ORDER_PREVIOUS = 1 << 3, /* a switch's previous task is not the implied one */
	ORDER_TID = 1 << 4, /* a switch's common_pid is not its prev_pid */
	ORDER_SUPPLEMENT = 1 << 5, /* the next of the bundle's supplements is this event's */
	ORDER_NUDGED = 1 << 6, /* a switch came 1 ns before the time in its column */
};

/* FieldDescriptorProto.Type */
enum proto_type {
	PROTO_INT64 = 3,
	PROTO_UINT64 = 4,
	PROTO_INT32 = 5,
	PROTO_STRING = 9,
	PROTO_BYTES = 12,
	PROTO_UINT32 = 13,
};

/* Every ftrace packet that has interned data clears the sequence first, so all CPUs share one. */
#define FTRACE_SEQUENCE_ID 20020
#define SEQUENCE_CLEARED_AND_NEEDED 3
