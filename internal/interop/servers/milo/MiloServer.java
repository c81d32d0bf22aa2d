// The folder Driven on Eclipse Milo. ../../doc.go describes it, and ../../driven.go the orders.
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.Proxy;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicReference;
import org.eclipse.milo.opcua.sdk.core.Reference;
import org.eclipse.milo.opcua.sdk.server.EndpointConfig;
import org.eclipse.milo.opcua.sdk.server.ManagedNamespaceWithLifecycle;
import org.eclipse.milo.opcua.sdk.server.OpcUaServer;
import org.eclipse.milo.opcua.sdk.server.OpcUaServerConfig;
import org.eclipse.milo.opcua.sdk.server.identity.AnonymousIdentityValidator;
import org.eclipse.milo.opcua.sdk.server.items.DataItem;
import org.eclipse.milo.opcua.sdk.server.items.MonitoredItem;
import org.eclipse.milo.opcua.sdk.server.nodes.UaFolderNode;
import org.eclipse.milo.opcua.sdk.server.nodes.UaVariableNode;
import org.eclipse.milo.opcua.sdk.server.util.SubscriptionModel;
import org.eclipse.milo.opcua.stack.core.NodeIds;
import org.eclipse.milo.opcua.stack.core.security.DefaultCertificateManager;
import org.eclipse.milo.opcua.stack.core.security.MemoryCertificateQuarantine;
import org.eclipse.milo.opcua.stack.core.types.builtin.DataValue;
import org.eclipse.milo.opcua.stack.core.types.builtin.DateTime;
import org.eclipse.milo.opcua.stack.core.types.builtin.LocalizedText;
import org.eclipse.milo.opcua.stack.core.types.builtin.StatusCode;
import org.eclipse.milo.opcua.stack.core.types.builtin.Variant;
import org.eclipse.milo.opcua.stack.transport.server.tcp.OpcTcpServerTransport;
import org.eclipse.milo.opcua.stack.transport.server.tcp.OpcTcpServerTransportConfig;

/** Takes two arguments: the port, and the number of variables. */
public final class MiloServer extends ManagedNamespaceWithLifecycle {
  private final List<UaVariableNode> variables = new ArrayList<>();
  private final Map<DataItem, DataItem> logged = new ConcurrentHashMap<>();
  private final SubscriptionModel sampler;

  private MiloServer(OpcUaServer server, int count) {
    super(server, "urn:plant");
    sampler = new SubscriptionModel(server, this);
    getLifecycleManager().addLifecycle(sampler);
    getLifecycleManager().addStartupTask(() -> addVariables(count));
  }

  private void addVariables(int count) {
    UaFolderNode folder =
        new UaFolderNode(getNodeContext(), newNodeId("Driven"), newQualifiedName("Driven"), new LocalizedText("Driven"));
    folder.addReference(new Reference(folder.getNodeId(), NodeIds.Organizes, NodeIds.ObjectsFolder.expanded(), false));
    getNodeManager().addNode(folder);
    while (variables.size() < count) {
      String name = "d" + variables.size();
      UaVariableNode variable = UaVariableNode.build(getNodeContext(), node -> node
          .setNodeId(newNodeId("Driven." + name))
          .setBrowseName(newQualifiedName(name))
          .setDisplayName(new LocalizedText(name))
          .setDataType(NodeIds.Double)
          .buildAndAdd());
      folder.addOrganizes(variable);
      variables.add(variable);
    }
  }

  /** Stands between Milo's sampler and an item, and prints each new value that passes. */
  private static DataItem logging(DataItem item) {
    AtomicReference<Double> last = new AtomicReference<>();
    Class<?>[] interfaces = {DataItem.class};
    return (DataItem) Proxy.newProxyInstance(DataItem.class.getClassLoader(), interfaces, (proxy, method, arguments) -> {
      if (method.getName().equals("equals")) {
        return proxy == arguments[0];
      }
      if (method.getName().equals("setValue")
          && ((DataValue) arguments[0]).value().value() instanceof Double value
          && !value.equals(last.getAndSet(value))) {
        System.out.println("plant: sampled " + item.getSubscriptionId() + "." + item.getId() + " " + value + " " + System.currentTimeMillis());
      }
      return method.invoke(item, arguments);
    });
  }

  @Override
  public void onDataItemsCreated(List<DataItem> items) {
    sampler.onDataItemsCreated(items.stream().map(item -> logged.computeIfAbsent(item, MiloServer::logging)).toList());
  }

  @Override
  public void onDataItemsDeleted(List<DataItem> items) {
    sampler.onDataItemsDeleted(items.stream().map(logged::remove).toList());
  }

  @Override
  public void onDataItemsModified(List<DataItem> items) {
    sampler.onDataItemsModified(items);
  }

  @Override
  public void onMonitoringModeChanged(List<MonitoredItem> items) {
    sampler.onMonitoringModeChanged(items);
  }

  private void obey(String[] order) {
    if (order[0].equals("set")) {
      Variant value = Variant.ofDouble(Double.parseDouble(order[2]));
      variables.get(Integer.parseInt(order[1])).setValue(new DataValue(value, StatusCode.GOOD, time(order[3]), time(order[4])));
    } else {
      System.out.println("plant: echo " + order[1]);
    }
  }

  private static DateTime time(String ms) {
    return new DateTime(Instant.ofEpochMilli(Long.parseLong(ms)));
  }

  public static void main(String[] arguments) throws Exception {
    EndpointConfig.Builder endpoint = EndpointConfig.newBuilder();
    endpoint.setBindAddress("127.0.0.1").setBindPort(Integer.parseInt(arguments[0])).setHostname("127.0.0.1");
    endpoint.addTokenPolicy(OpcUaServerConfig.USER_TOKEN_POLICY_ANONYMOUS);
    OpcUaServerConfig config = OpcUaServerConfig.builder()
        .setEndpoints(Set.of(endpoint.build()))
        .setApplicationUri("urn:interop:milo")
        .setIdentityValidator(AnonymousIdentityValidator.INSTANCE)
        .setCertificateManager(new DefaultCertificateManager(new MemoryCertificateQuarantine()))
        .build();
    OpcTcpServerTransportConfig tcp = OpcTcpServerTransportConfig.newBuilder().build();
    OpcUaServer server = new OpcUaServer(config, unused -> new OpcTcpServerTransport(tcp));
    MiloServer plant = new MiloServer(server, Integer.parseInt(arguments[1]));
    plant.startup();
    server.startup().join();
    System.out.println("plant: listening");
    new BufferedReader(new InputStreamReader(System.in)).lines().forEach(line -> plant.obey(line.split(" ")));
    System.exit(0);
  }
}
