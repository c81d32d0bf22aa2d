import ch.qos.logback.classic.Level;
import ch.qos.logback.classic.Logger;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.lang.reflect.Proxy;
import java.util.Date;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Scanner;
import org.eclipse.tahu.host.HostApplication;
import org.eclipse.tahu.host.api.MultiHostApplicationEventHandler;
import org.eclipse.tahu.message.SparkplugBPayloadDecoder;
import org.eclipse.tahu.message.model.DeviceDescriptor;
import org.eclipse.tahu.message.model.MessageType;
import org.eclipse.tahu.message.model.Metric;
import org.eclipse.tahu.message.model.MetricDataType;
import org.eclipse.tahu.message.model.SparkplugBPayload;
import org.eclipse.tahu.message.model.SparkplugDescriptor;
import org.eclipse.tahu.message.model.Topic;
import org.eclipse.tahu.model.MqttServerDefinition;
import org.eclipse.tahu.mqtt.MqttClientId;
import org.eclipse.tahu.mqtt.MqttServerName;
import org.eclipse.tahu.mqtt.MqttServerUrl;
import org.slf4j.LoggerFactory;

/**
 * Tahu's host application: Host URL ID. It prints each metric that Tahu accepts as a line of JSON.
 * A line of input, "GROUP/NODE/DEVICE METRIC", makes it write to that metric.
 */
public final class Host {
  private static final ObjectMapper JSON = new ObjectMapper();

  public static void main(String[] args) throws Exception {
    ((Logger) LoggerFactory.getLogger(Logger.ROOT_LOGGER_NAME)).setLevel(Level.WARN);
    Object handler =
        Proxy.newProxyInstance(
            Host.class.getClassLoader(),
            new Class<?>[] {MultiHostApplicationEventHandler.class},
            (proxy, method, given) -> {
              handle(method.getName(), given);
              return null;
            });
    MqttServerDefinition server =
        new MqttServerDefinition(
            new MqttServerName("broker"), new MqttClientId(args[1], false), new MqttServerUrl(args[0]), null, null, 30, null);
    HostApplication host =
        new HostApplication(
            (MultiHostApplicationEventHandler) handler, args[1], List.of("spBv1.0/#"), List.of(server), null,
            new SparkplugBPayloadDecoder(), true);
    host.start(true);
    for (Scanner input = new Scanner(System.in); input.hasNext(); ) {
      Topic topic = new Topic("spBv1.0", new DeviceDescriptor(input.next()), MessageType.DCMD);
      Metric metric = new Metric.MetricBuilder(input.next(), MetricDataType.Double, 99.0).createMetric();
      host.publishCommand(topic, new SparkplugBPayload(new Date(), List.of(metric)));
    }
  }

  private static void handle(String event, Object[] given) throws JsonProcessingException {
    switch (event) {
      case "onConnect" -> System.out.println("connected");
      case "onBirthMetric" -> print("birth", (SparkplugDescriptor) given[1], (Metric) given[2]);
      case "onDataMetric" -> print("data", (SparkplugDescriptor) given[1], (Metric) given[2]);
      case "onNodeDeath", "onDeviceDeath" -> print("death", (SparkplugDescriptor) given[1], null);
      default -> {}
    }
  }

  private static void print(String verb, SparkplugDescriptor from, Metric metric) throws JsonProcessingException {
    Map<String, Object> line = new HashMap<>();
    line.put("verb", verb);
    line.put("device", from.isDeviceDescriptor() ? from.getDeviceId() : "");
    if (metric != null) {
      line.put("name", metric.getName());
      line.put("type", metric.getDataType().toIntValue());
      line.put("value", metric.getValue());
      line.put("ms", metric.getTimestamp());
      line.put("historical", metric.isHistorical());
      if (metric.getProperties() != null) {
        Map<String, Object> properties = new HashMap<>();
        metric.getProperties().forEach((key, value) -> properties.put(key, value.getValue()));
        line.put("properties", properties);
      }
    }
    System.out.println(JSON.writeValueAsString(line));
  }
}
