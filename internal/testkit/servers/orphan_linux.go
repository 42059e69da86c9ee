package servers

import "syscall"

// DieWithParent makes a child end when this process does, however it ends.
func DieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
