import common.Message;
import common.MessageContent;
import common.MessageType;
import common.TextContent;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Duration;

/** Sends one text message. */
public class Producer {
    public static void main(String[] args) throws Exception {
        if (args.length != 3) {
            fail("usage: java-producer ID TIMESTAMP TEXT");
        }
        var text = TextContent.newBuilder().setText(args[2]);
        var message = Message.newBuilder()
                .setMessageId(args[0])
                .setTimestamp(Long.parseLong(args[1]))
                .setType(MessageType.TEXT_MESSAGE)
                .setContent(MessageContent.newBuilder().setText(text))
                .setSource("JAVA_SERVICE")
                .setDestination("chat")
                .build();

        var server = System.getenv().getOrDefault("TIDINGS_URL", "http://127.0.0.1:7470");
        var request = HttpRequest.newBuilder(URI.create(server + "/v1/messages"))
                .header("Authorization", "Bearer " + System.getenv("TIDINGS_API_KEY"))
                .header("Content-Type", "application/x-protobuf")
                .timeout(Duration.ofSeconds(10))
                .POST(HttpRequest.BodyPublishers.ofByteArray(message.toByteArray()))
                .build();
        var answer = HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString());
        if (answer.statusCode() >= 300) {
            fail(answer.body());
        }
    }

    private static void fail(String reason) {
        System.err.println(reason);
        System.exit(1);
    }
}
