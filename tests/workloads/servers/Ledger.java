// Answers each connection to port 7003. A line with a number costs that many seconds of computing.
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;

public class Ledger {
    static long settleAccounts(int seconds) {
        long sum = 0;
        for (long end = System.nanoTime() + seconds * 1000000000L; System.nanoTime() < end;) {
            for (int i = 0; i < 1000000; i++) sum = (sum * 6364136223846793005L + i) ^ sum >>> 29;
        }
        return sum;
    }

    public static void main(String[] arguments) throws IOException {
        ServerSocket listener = new ServerSocket(7003, 8, InetAddress.getLoopbackAddress());
        while (true) {
            try (Socket client = listener.accept()) {
                String line = new BufferedReader(new InputStreamReader(client.getInputStream())).readLine();
                client.getOutputStream().write(Long.toString(settleAccounts(Integer.parseInt(line))).getBytes());
            }
        }
    }
}
