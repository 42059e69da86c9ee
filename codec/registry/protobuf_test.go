package registry

import (
	"encoding/base64"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

func TestImportsAreRegisteredAsReferences(t *testing.T) {
	files, err := protodesc.NewFiles(&descriptorpb.FileDescriptorSet{File: []*descriptorpb.FileDescriptorProto{
		protodesc.ToFileDescriptorProto(timestamppb.File_google_protobuf_timestamp_proto),
		{Name: new("shop/money.proto")},
		{Name: new("shop/line.proto"), Dependency: []string{"shop/money.proto"}},
		{Name: new("shop/order.proto"), Dependency: []string{"shop/line.proto", "shop/money.proto", "google/protobuf/timestamp.proto"}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	order, _ := files.FindFileByPath("shop/order.proto")
	server := srfake.New()
	defer server.Close()
	client, _ := sr.NewClient(sr.URLs(server.URL()))

	if _, err := (protoFiles{client, Lookup, map[string]int{}}).schema(t.Context(), order); err == nil || server.SubjectExists("shop/money.proto") {
		t.Fatalf("Lookup registered an import: %v", err)
	}
	schema, err := protoFiles{client, Register, map[string]int{}}.schema(t.Context(), order)
	if err != nil || len(schema.References) != 2 {
		t.Fatalf("references %v, %v", schema.References, err)
	}
	line, _ := server.GetSchema("shop/line.proto", 1)
	if len(line.References) != 1 || line.References[0] != schema.References[1] {
		t.Errorf("line.proto refers to %v", line.References)
	}
	data, _ := base64.StdEncoding.DecodeString(schema.Schema)
	var sent descriptorpb.FileDescriptorProto
	if err := proto.Unmarshal(data, &sent); err != nil || sent.GetName() != "shop/order.proto" {
		t.Errorf("sent %v, %v", &sent, err)
	}
}
