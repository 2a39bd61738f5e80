// Sends one text message.
package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"tidings/proto/common"
)

func main() {
	if err := send(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func send(args []string) error {
	if len(args) != 3 {
		return errors.New("usage: go-producer ID TIMESTAMP TEXT")
	}
	timestamp, err := strconv.ParseInt(args[1], 10, 64)
	if err != nil {
		return err
	}
	text := &common.TextContent{Text: args[2]}
	body, err := proto.Marshal(&common.Message{
		MessageId:   args[0],
		Timestamp:   timestamp,
		Type:        common.MessageType_TEXT_MESSAGE,
		Content:     &common.MessageContent{Content: &common.MessageContent_Text{Text: text}},
		Source:      "GO_SERVICE",
		Destination: "chat",
	})
	if err != nil {
		return err
	}
	return post(body)
}

func post(body []byte) error {
	server := os.Getenv("TIDINGS_URL")
	if server == "" {
		server = "http://127.0.0.1:7470"
	}
	request, err := http.NewRequest(http.MethodPost, server+"/v1/messages", bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+os.Getenv("TIDINGS_API_KEY"))
	request.Header.Set("Content-Type", "application/x-protobuf")
	answer, err := (&http.Client{Timeout: 10 * time.Second}).Do(request)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	if answer.StatusCode >= 300 {
		problem, _ := io.ReadAll(answer.Body)
		return errors.New(string(problem))
	}
	return nil
}
