import java.io.File;
import java.io.FileOutputStream;
import java.io.RandomAccessFile;
import java.nio.channels.FileChannel;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.atomic.AtomicBoolean;

/**
 * A Java server with a pool of threads: Catalog NAME JOB THREADS.
 *
 * Like service.c, it adds each request's start and end to NAME.times, and watches for the file
 * "cue". It avoids lambdas and formatting, whose classes take seconds to load in a guest.
 */
public class Catalog extends Thread {
    static final long STALL_MS = 2200;
    static final ArrayBlockingQueue<Object> queue = new ArrayBlockingQueue<>(2);
    static final AtomicBoolean cueTaken = new AtomicBoolean();
    static final Object table = new Object();
    static String job;
    static FileOutputStream times;
    static FileChannel journal;
    static Object[] entries;
    static volatile Object sink;

    Catalog(String name) {
        super(name);
    }

    static boolean cued() {
        return new File("cue").exists() && !cueTaken.getAndSet(true);
    }

    static void compute(long ms) {
        for (long end = System.currentTimeMillis() + ms; System.currentTimeMillis() < end; ) {
            long hash = 1;
            for (int i = 0; i < 5000; i++) hash = hash * 31 + i;
            if (hash == 0) sink = hash;
        }
    }

    static void handle() throws Exception {
        compute(2);
        if (job.equals("monitor")) {
            synchronized (table) {
                compute(1);
            }
        } else if (job.equals("journal")) {
            journal.lock().release();
        } else if (cued()) {
            long end = System.currentTimeMillis() + STALL_MS;
            while (System.currentTimeMillis() < end) {
                if (job.equals("collect")) System.gc();
                if (job.equals("allocate")) sink = new byte[256 << 10];
                if (job.equals("compute")) compute(100);
            }
        }
    }

    static void reindex() throws InterruptedException {
        while (!cued()) Thread.sleep(100);
        synchronized (table) {
            compute(STALL_MS);
        }
        Thread.sleep(Long.MAX_VALUE);
    }

    @Override
    public void run() {
        try {
            if (getName().equals("reindexer")) reindex();
            while (queue.take() != null) {
                long start = System.currentTimeMillis();
                handle();
                times.write((start + "e-3 " + System.currentTimeMillis() + "e-3\n").getBytes());
            }
        } catch (Exception error) {
            error.printStackTrace();
            System.exit(1);
        }
    }

    public static void main(String[] arguments) throws Exception {
        job = arguments[1];
        if (job.equals("collect") || job.equals("allocate"))
            for (int i = 0; i < 500_000; i++) entries = new Object[] {entries};
        if (job.equals("journal")) journal = new RandomAccessFile("journal", "rw").getChannel();
        if (job.equals("monitor")) new Catalog("reindexer").start();
        times = new FileOutputStream(arguments[0] + ".times", true);
        for (int i = 0; i < Integer.parseInt(arguments[2]); i++) new Catalog("exec-" + i).start();
        while (true) {
            queue.offer(table);
            Thread.sleep(50);
        }
    }
}
