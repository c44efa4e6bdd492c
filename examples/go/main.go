// An installer that creates a machine, and then deletes it through a hook. README.md says how to run it.
package main

//go:generate go tool go-jsonschema --package main --output types.go --only-models --tags json --disable-omitzero --struct-name-from-title --capitalization ID,AMI,IAM ../../schemas/types/CreateMachineRequest.json ../../schemas/types/DeleteMachineRequest.json ../../schemas/types/Hooks.json ../../schemas/types/HookInput.json ../../schemas/types/Progress.json ../../schemas/types/FailureDetails.json

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"

	"example.com/installer/seal"
)

const userData = "#cloud-config\nruncmd: [echo a-secret-token]\n"

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: installer CLUSTER")
	}
	if err := install(context.Background(), Cluster{Name: os.Args[1], Region: "us-east-1"}); err != nil {
		log.Fatal(err)
	}
}

func install(ctx context.Context, cluster Cluster) error {
	options, err := envconfig.LoadDefaultClientOptions()
	if err != nil {
		return err
	}
	options.Logger = slog.Default()
	c, err := client.DialContext(ctx, options)
	if err != nil {
		return err
	}
	defer c.Close()

	machine, err := createNode(ctx, c, cluster)
	if err != nil {
		return err
	}
	fmt.Println("created", machine.ProviderID)

	// The queue is the same in every run, so that a rerun serves the hooks of a delete that it joins.
	hooks := Hooks{TaskQueue: "installer/" + cluster.Name, BeforeDelete: new("drain")}
	server := worker.New(c, hooks.TaskQueue, worker.Options{DisableWorkflowWorker: true})
	server.RegisterActivityWithOptions(drain, activity.RegisterOptions{Name: *hooks.BeforeDelete})
	if err := server.Start(); err != nil {
		return err
	}
	defer server.Stop()

	request := DeleteMachineRequest{Cluster: cluster, Name: machine.Name, Rollout: &Rollout{Hooks: hooks}}
	report, err := call[CleanupReport](ctx, c, "deleteMachine", cluster.Name+"/delete", request)
	for _, resource := range report.Resources {
		fmt.Println(resource.Outcome, resource.Kind, resource.ID)
	}
	return err
}

// createNode takes the first instance type that EC2 has room for. A request's Fallbacks can do that too.
func createNode(ctx context.Context, c client.Client, cluster Cluster) (machine Machine, err error) {
	key, err := seal.FirstKey(os.Getenv("MILLWRIGHT_SEAL_KEYS"))
	if err != nil {
		return machine, err
	}
	sealed, err := key.Seal([]byte(userData))
	if err != nil {
		return machine, err
	}
	request := CreateMachineRequest{
		Cluster: cluster,
		Name:    "node-0",
		Role:    RoleNode,
		Spec: MachineSpec{
			AMI:                &MachineSpecAMI{ID: new("ami-04681a1dbd79675a5")},
			IAMInstanceProfile: new("example-node-profile"),
			Subnet:             &SubnetReference{Filters: []Filter{{Name: "tag:Name", Values: []string{"example-subnet-private-us-east-1a"}}}},
		},
		Bootstrap: &Bootstrap{Format: BootstrapFormatCloudInit, Sealed: &sealed},
		Timeouts:  &LaunchTimeouts{Capacity: new("0s")},
	}

	for _, instanceType := range []string{"m6i.large", "m5.large"} {
		request.Spec.InstanceType = &instanceType
		// A key remembers a failure too, so each attempt has its own.
		machine, err = call[Machine](ctx, c, "createMachine", cluster.Name+"/create/"+instanceType, request)

		failure, ok := errors.AsType[*temporal.ApplicationError](err)
		if !ok || failure.Type() != "NoCapacity" {
			break
		}
		var details FailureDetails
		if failure.Details(&details) == nil && details.AwsCode != nil {
			fmt.Printf("no room for %s: %s\n", instanceType, *details.AwsCode)
		}
	}
	return machine, err
}

// drain is the hook. The instances run until it returns nil, and it may be called more than once.
func drain(_ context.Context, input HookInput) error {
	for _, machine := range input.Machines {
		fmt.Println("draining", machine.ProviderID)
	}
	return nil
}

// call starts a workflow, or joins the one that has this request key, and waits for its result.
func call[Result any](ctx context.Context, c client.Client, workflow, key string, request any) (result Result, err error) {
	run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID:                    "key/" + key,
		TaskQueue:             cmp.Or(os.Getenv("MILLWRIGHT_TASK_QUEUE"), "millwright"),
		WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
	}, workflow, request)
	if err != nil {
		return result, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go follow(ctx, c, run.GetID())

	err = run.Get(ctx, &result)
	return result, err
}

// follow prints each machine's phase when it changes. A query that fails says nothing about the work.
func follow(ctx context.Context, c client.Client, workflowID string) {
	phases := map[string]string{}
	for ; ctx.Err() == nil; time.Sleep(500 * time.Millisecond) {
		var progress Progress
		answer, err := c.QueryWorkflow(ctx, workflowID, "", "progress")
		if err != nil || answer.Get(&progress) != nil {
			continue
		}
		for _, machine := range progress.Machines {
			if phases[machine.Name] != machine.Phase {
				phases[machine.Name] = machine.Phase
				fmt.Println(machine.Name, "is", machine.Phase)
			}
		}
	}
}
