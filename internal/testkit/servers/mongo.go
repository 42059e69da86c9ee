package servers

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
)

const replicaSet = "ferry"

// Mongo is a MongoDB server or replica set, with test commands enabled.
type Mongo struct {
	Nodes []*Process
	URL   string
}

// Mongo starts a replica set of that many members. Zero members means a
// standalone server.
func (s Site) Mongo(ctx context.Context, members int) (*Mongo, error) {
	mongod, err := Program(ctx, "mongodb="+release("mongo"), "mongod")
	if err != nil {
		return nil, err
	}
	m := new(Mongo)
	for i := range max(members, 1) {
		p, err := s.process(fmt.Sprint("mongo-", i))
		if err != nil {
			return nil, err
		}
		p.argv = []string{
			mongod, "--dbpath", p.dir, "--bind_ip", loopback, "--port", port(p.Addr),
			"--nounixsocket", "--quiet", "--wiredTigerCacheSizeGB", "0.5",
			"--setParameter", "enableTestCommands=1",
			"--setParameter", "diagnosticDataCollectionEnabled=false",
			"--setParameter", "shutdownTimeoutMillisForSignaledShutdown=100",
		}
		if members > 0 {
			p.argv = append(p.argv, "--replSet", replicaSet, "--oplogSize", "1024")
		}
		p.ready = func(ctx context.Context) error {
			_, err := mongoCommand(ctx, p.Addr, bson.E{Key: "ping", Value: 1})
			return err
		}
		m.Nodes = append(m.Nodes, p)
	}
	if err := startAll(ctx, m.Nodes); err != nil {
		return nil, err
	}
	m.URL = fmt.Sprintf("mongodb://%s/ferry", strings.Join(Addrs(m.Nodes), ","))
	if members == 0 {
		return m, nil
	}
	m.URL += "?replicaSet=" + replicaSet
	return m, m.initiate(ctx)
}

func (m *Mongo) initiate(ctx context.Context) error {
	type member struct {
		ID   int    `bson:"_id"`
		Host string `bson:"host"`
	}
	config := struct {
		ID       string         `bson:"_id"`
		Members  []member       `bson:"members"`
		Settings map[string]int `bson:"settings"`
	}{ID: replicaSet, Settings: map[string]int{"electionTimeoutMillis": 2000, "heartbeatIntervalMillis": 500}}
	for i, p := range m.Nodes {
		config.Members = append(config.Members, member{i, p.Addr})
	}
	if _, err := mongoCommand(ctx, m.Nodes[0].Addr, bson.E{Key: "replSetInitiate", Value: config}); err != nil {
		return err
	}
	_, err := m.Primary(ctx)
	return err
}

// Primary waits until some member accepts writes, and returns its index.
func (m *Mongo) Primary(ctx context.Context) (int, error) {
	var primary int
	err := poll(ctx, func(ctx context.Context) error {
		for i, p := range m.Nodes {
			if reply, err := mongoCommand(ctx, p.Addr, bson.E{Key: "hello", Value: 1}); err == nil && reply.Primary {
				primary = i
				return nil
			}
		}
		return errors.New("MongoDB has no primary")
	})
	return primary, err
}

// StepDown makes the primary hand over to another member.
func (m *Mongo) StepDown(ctx context.Context) error {
	return poll(ctx, func(ctx context.Context) error {
		i, err := m.Primary(ctx)
		if err != nil {
			return err
		}
		_, err = mongoCommand(ctx, m.Nodes[i].Addr,
			bson.E{Key: "replSetStepDown", Value: 5}, bson.E{Key: "secondaryCatchUpPeriodSecs", Value: 4})
		return err
	})
}

type mongoReply struct {
	OK      float64 `bson:"ok"`
	Error   string  `bson:"errmsg"`
	Primary bool    `bson:"isWritablePrimary"`
}

// mongoCommand runs an admin command as one OP_MSG. The server's package has no
// shell, and the driver would be compiled into every package's tests.
func mongoCommand(ctx context.Context, addr string, command ...bson.E) (mongoReply, error) {
	const (
		opMsg      = 2013
		headerSize = 16 + 4 + 1 // message header, flags, section kind
	)
	var reply mongoReply
	body, err := bson.Marshal(append(bson.D(command), bson.E{Key: "$db", Value: "admin"}))
	if err != nil {
		return reply, err
	}
	conn, err := dial(ctx, addr)
	if err != nil {
		return reply, err
	}
	defer conn.Close()

	header := make([]byte, headerSize)
	binary.LittleEndian.PutUint32(header, uint32(headerSize+len(body)))
	binary.LittleEndian.PutUint32(header[12:], opMsg)
	if _, err := conn.Write(append(header, body...)); err != nil {
		return reply, err
	}
	if _, err := io.ReadFull(conn, header); err != nil {
		return reply, err
	}
	if err := bson.NewDecoder(bson.NewDocumentReader(conn)).Decode(&reply); err != nil {
		return reply, err
	}
	if reply.OK != 1 {
		return reply, fmt.Errorf("%s: %s", command[0].Key, reply.Error)
	}
	return reply, nil
}
