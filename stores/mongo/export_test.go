package mongo

import (
	"context"

	driver "go.mongodb.org/mongo-driver/v2/mongo"
)

// Upgrade migrates s as a release with those steps would.
func (s *Store) Upgrade(ctx context.Context, steps ...func() error) error {
	stored, err := readIdentity(ctx, s.state)
	if err != nil {
		return err
	}
	var list []upgradeStep
	for _, step := range steps {
		list = append(list, func(context.Context, *driver.Collection, *driver.Collection) error { return step() })
	}
	return upgrade(ctx, s.events, s.state, stored, list)
}
