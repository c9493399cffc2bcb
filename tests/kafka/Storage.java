import java.io.OutputStream;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import kafka.tools.StorageTool;

/**
 * Runs kafka-storage.sh many times in one JVM.
 *
 * <p>Each line of the given file is its arguments, separated by tabs. Each line of the output is "done", or why not.
 */
public class Storage {
    public static void main(String[] arguments) throws Exception {
        PrintStream nowhere = new PrintStream(OutputStream.nullOutputStream());
        for (String line : Files.readAllLines(Path.of(arguments[0]))) {
            try {
                int code = StorageTool.execute(line.split("\t"), nowhere);
                System.out.println(code == 0 ? "done" : "exit code " + code);
            } catch (Exception refusal) {
                System.out.println(refusal.toString().replaceAll("\\P{Print}", "?"));
            }
        }
    }
}
