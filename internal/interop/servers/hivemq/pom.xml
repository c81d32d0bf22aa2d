<!-- Not a build: the list of jars that make up HiveMQ Community Edition. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>uabridge</groupId>
  <artifactId>interop-hivemq</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>com.hivemq</groupId>
      <artifactId>hivemq-community-edition-embedded</artifactId>
      <version>2025.5</version>
    </dependency>
  </dependencies>
</project>
