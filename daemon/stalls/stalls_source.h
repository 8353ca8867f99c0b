/*
 * The part of --preset stalls that is not stacks: incidents, and the readings of cgroups, disks and
 * softirqs. The perf source records the preset's sleeps and samples.
 */
#pragma once

#include "daemon/source/source.h"

extern const struct source_type stalls_source;
