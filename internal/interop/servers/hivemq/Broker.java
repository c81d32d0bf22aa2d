import ch.qos.logback.classic.Level;
import ch.qos.logback.classic.Logger;
import com.hivemq.embedded.EmbeddedHiveMQ;
import java.nio.file.Files;
import java.nio.file.Path;
import org.slf4j.LoggerFactory;

/** Runs HiveMQ CE from the folder that holds its config.xml, and stops it in good order on SIGTERM. */
public final class Broker {
  public static void main(String[] args) throws Exception {
    ((Logger) LoggerFactory.getLogger(Logger.ROOT_LOGGER_NAME)).setLevel(Level.WARN);
    Path dir = Path.of(args[0]);
    EmbeddedHiveMQ broker =
        EmbeddedHiveMQ.builder()
            .withConfigurationFolder(dir)
            .withDataFolder(Files.createDirectories(dir.resolve("data")))
            .withExtensionsFolder(Files.createDirectories(dir.resolve("extensions")))
            .withoutLoggingBootstrap()
            .build();
    broker.start().exceptionally(Broker::fail).join();
    Runtime.getRuntime().addShutdownHook(new Thread(() -> broker.stop().join()));
    System.out.println("HiveMQ is listening");
    Thread.currentThread().join();
  }

  /** HiveMQ's threads would keep the process alive. */
  private static Void fail(Throwable cause) {
    cause.printStackTrace();
    Runtime.getRuntime().halt(1);
    return null;
  }
}
