package testkit

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Topic creates a topic with a new name, waits until every partition's leader
// serves it, and deletes it when the test ends. Configs have the form "k=v".
func Topic(t testing.TB, brokers []string, partitions int, configs ...string) string {
	t.Helper()
	settings := map[string]*string{}
	for _, config := range configs {
		key, value, ok := strings.Cut(config, "=")
		if !ok {
			t.Fatalf("topic config %q is not of the form k=v", config)
		}
		settings[key] = &value
	}

	admin, name := Admin(t, brokers), Name(t)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if _, err := admin.CreateTopic(ctx, int32(partitions), -1, settings, name); err != nil {
		t.Fatalf("create topic %s: %v", name, err)
	}
	t.Cleanup(func() {
		// The test may have stopped its broker, or deleted the topic itself.
		ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
		defer cancel()
		_, _ = admin.DeleteTopic(ctx, name)
	})
	Eventually(t, "topic "+name+" has leaders", func() bool {
		ends, err := admin.ListEndOffsets(ctx, name)
		return err == nil && ends.Error() == nil && len(ends[name]) == partitions
	})
	return name
}

// Admin returns an admin client that is closed when the test ends.
func Admin(t testing.TB, brokers []string) *kadm.Client {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.MetadataMinAge(10*time.Millisecond))
	Must(t, err)
	t.Cleanup(client.Close)
	admin := kadm.NewClient(client)
	admin.SetTimeoutMillis(int32(patience.Milliseconds()))
	return admin
}

// TransactionProtocol asks a cluster which transaction protocol it is on.
func TransactionProtocol(t testing.TB, brokers []string) int {
	t.Helper()
	versions, err := Admin(t, brokers).ApiVersions(t.Context())
	check(t, err)
	for _, v := range versions.Sorted() {
		check(t, v.Err)
		for _, feature := range v.Raw().FinalizedFeatures {
			if feature.Name == "transaction.version" {
				return max(1, int(feature.MaxVersionLevel))
			}
		}
	}
	return 1
}
