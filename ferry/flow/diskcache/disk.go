package diskcache

import (
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A disk keeps write errors, such as those of a full disk, from Pebble, which
// would end the process for some and stall writers for ever for others. It
// fails the database instead.
//
// It then drops every later write, so that the files are as after a crash.
type disk struct {
	vfs.FS
	fail   func(error)
	broken atomic.Bool
}

func (d *disk) attempt(write func() error) {
	if d.broken.Load() {
		return
	}
	if err := write(); err != nil {
		d.broken.Store(true)
		d.fail(err)
	}
}

func (d *disk) Create(name string, category vfs.DiskWriteCategory) (f vfs.File, err error) {
	d.attempt(func() error {
		f, err = d.FS.Create(name, category)
		return err
	})
	if f == nil || err != nil {
		f, err = vfs.NewMem().Create("nowhere", category)
	}
	return diskFile{f, d}, err
}

func (d *disk) OpenDir(name string) (vfs.File, error) {
	f, err := d.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return diskFile{f, d}, nil
}

func (d *disk) Unwrap() vfs.FS { return d.FS }

type diskFile struct {
	vfs.File
	disk *disk
}

func (f diskFile) Write(p []byte) (int, error) {
	f.disk.attempt(func() error {
		_, err := f.File.Write(p)
		return err
	})
	return len(p), nil
}

func (f diskFile) Sync() error {
	f.disk.attempt(f.File.Sync)
	return nil
}

func (f diskFile) SyncData() error {
	f.disk.attempt(f.File.SyncData)
	return nil
}

func (f diskFile) SyncTo(length int64) (whole bool, _ error) {
	f.disk.attempt(func() (err error) {
		whole, err = f.File.SyncTo(length)
		return err
	})
	return whole, nil
}
