import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.List;
import org.apache.kafka.common.protocol.ByteBufferAccessor;
import org.apache.kafka.common.protocol.Message;
import org.apache.kafka.common.protocol.MessageUtil;
import org.apache.kafka.common.protocol.Readable;

/**
 * Passes messages through Kafka's own classes.
 *
 * <p>Each line of the given file is a message's name, a version, and either its bytes in hex or "default".
 * Each line of the output is what Kafka writes for that message, in hex, or why it could not.
 */
public class Recode {
    private static final List<String> PLACES = List.of(
        "org.apache.kafka.common.message.%sData",
        "org.apache.kafka.common.message.%s",
        "org.apache.kafka.common.metadata.%s",
        "org.apache.kafka.coordinator.transaction.generated.%s",
        "org.apache.kafka.coordinator.group.generated.%s");

    public static void main(String[] arguments) throws Exception {
        for (String line : Files.readAllLines(Path.of(arguments[0]))) {
            String[] words = line.split(" ", -1);
            try {
                System.out.println(recode(classOf(words[0]), Short.parseShort(words[1]), words[2]));
            } catch (RuntimeException refusal) {
                System.out.println(refusal.toString().replaceAll("\\P{Print}", "?"));
            }
        }
    }

    private static String recode(Class<?> type, short version, String hex) throws Exception {
        Message message = (Message) type.getConstructor().newInstance();
        if (!hex.equals("default")) {
            Readable input = new ByteBufferAccessor(ByteBuffer.wrap(HexFormat.of().parseHex(hex)));
            message.read(input, version);
        }
        return HexFormat.of().formatHex(MessageUtil.toByteBufferAccessor(message, version).buffer().array());
    }

    private static Class<?> classOf(String name) throws ClassNotFoundException {
        for (String place : PLACES) {
            try {
                return Class.forName(place.formatted(name));
            } catch (ClassNotFoundException elsewhere) {
                continue;
            }
        }
        throw new ClassNotFoundException(name);
    }
}
