/*
 * The rows of a log that the store lacks, as KIND/date=DATE/host=HOST/KIND-FILE-FROM-TO.jsonl.zst.
 * FILE is the hash of the first line of a file of the log, which a rotation does not change, and
 * FROM and TO are offsets in its plain text. So a name always has the same content.
 */
#pragma once

#include "client/upload/batch.h"

/* The batch's kind names the log: "stalls" or "usage". */
_must_check_ int log_pieces_fill(struct batch *batch, struct error *err);
