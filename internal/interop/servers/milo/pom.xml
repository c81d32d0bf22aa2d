<!-- Not a build: the list of jars that make up an Eclipse Milo server. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>uabridge</groupId>
  <artifactId>interop-milo</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.eclipse.milo</groupId>
      <artifactId>milo-sdk-server</artifactId>
      <version>1.1.6</version>
    </dependency>
  </dependencies>
</project>
