package kafkax

import "github.com/twmb/franz-go/pkg/kgo"

// Inspect lets look read what opaque options set, from a client that cannot connect.
func Inspect(opts []kgo.Opt, look func(*kgo.Client)) error {
	client, err := offlineClient(opts)
	if err != nil {
		return err
	}
	defer client.Close()
	look(client)
	return nil
}
