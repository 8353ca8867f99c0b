/* The generated skeleton of sched.bpf.c, after the types of its variables. */
#pragma once

#include <bpf/bpf.h>

#include "daemon/bpf/cgroup_times.h"
#include "daemon/bpf/long_wait_report.h"
#include "daemon/bpf/sched_control.h"
#include "daemon/bpf/stall_sign.h"
#include "daemon/bpf/stalls.h"

#include "daemon/bpf/sched.skel.h"
