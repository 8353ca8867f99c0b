daemon_sources += files('drain.c', 'epoll_poller.c', 'uring_poller.c', 'worker.c')
