/*
 * A thread that waits for a frozen file system or a dead disk cannot be killed. Its process then
 * cannot end, and systemd will not start the next daemon. Work that may wait so therefore runs in a
 * process of its own, which shares our memory and descriptors, and which an exit leaves behind.
 */
#pragma once

/*
 * Calls `work` as the calling thread would, and returns when it has. Only getpid(), gettid() and
 * the thread's CPU clock tell the difference. Should the daemon exit meanwhile, `work` dies as soon
 * as the kernel lets go of it. Where no process can be made, the calling thread does the work.
 */
void run_apart(void (*work)(void *argument), void *argument);
