package topicname

import "encoding/base64"

// FormatID prints a topic's id as Kafka's tools do. It is empty for the zero id, which
// is all that brokers before 2.8 give. The text is stored, so it can never change.
func FormatID(id [16]byte) string {
	if id == [16]byte{} {
		return ""
	}
	return base64.RawURLEncoding.EncodeToString(id[:])
}
