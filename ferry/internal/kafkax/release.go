package kafkax

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// ErrSkipsMarkers describes a fault of Kafka's own.
var ErrSkipsMarkers = errors.New("its releases 4.3.0 to 4.3.2 and 4.4.0 skip a transaction's marker on a partition that has no leader (KAFKA-20734), " +
	"which can stop read_committed consumers and lose or repeat events")

// CheckRelease returns an error that matches [ErrSkipsMarkers] if any broker may
// have that fault. Brokers tell no patch number, only the highest
// metadata.version that they know: 30 for 4.3, and up to 33 for 4.4.
func CheckRelease(ctx context.Context, client *kgo.Client) error {
	ctx, cancel := context.WithTimeout(ctx, AdminTimeout/3) // a start waits for this, and a broker may be down
	defer cancel()
	brokers, err := kadm.NewClient(client).ApiVersions(ctx)
	for _, broker := range brokers.Sorted() {
		if err = cmp.Or(err, broker.Err); broker.Err != nil {
			continue
		}
		for _, f := range broker.Raw().SupportedFeatures {
			if f.Name == "metadata.version" && f.MaxVersion >= 30 && f.MaxVersion <= 33 {
				return fmt.Errorf("broker %d runs Kafka 4.3 or 4.4; %w", broker.NodeID, ErrSkipsMarkers)
			}
		}
	}
	if err != nil {
		return fmt.Errorf("a broker's release is unknown: %w", err)
	}
	return nil
}

// WarnOfRelease logs what [CheckRelease] finds, and reports whether a broker may skip markers.
func WarnOfRelease(ctx context.Context, client *kgo.Client, log *slog.Logger) bool {
	err := CheckRelease(ctx, client)
	if err != nil && ctx.Err() == nil {
		log.Warn("transactions may not be safe on this cluster", "error", err)
	}
	return errors.Is(err, ErrSkipsMarkers)
}
