AWSTemplateFormatVersion: '2010-09-09'
Description: The network, API balancer, roles and snapshot bucket of one Millwright cluster. See docs/network.md.

Parameters:
  ClusterName:
    Type: String
    Description: The cluster's name in your files.
    # A role's name holds 64 characters.
    MaxLength: 52
    AllowedPattern: '[a-z0-9]([a-z0-9.-]*[a-z0-9])?'
    ConstraintDescription: must be at most 52 lower-case letters, digits, "-" and ".", with a letter or digit at each end
  WorkerCidr:
    Type: String
    Description: The addresses from which Millwright's worker calls the API. Leave it empty for a worker in a private subnet.
    Default: ''
    AllowedPattern: '((\d{1,3}\.){3}\d{1,3}/\d{1,2})?'
    ConstraintDescription: must be empty, or a range such as 203.0.113.7/32
  AdminCidr:
    Type: String
    Description: The addresses from which people run kubectl, if those are not the worker's.
    Default: ''
    AllowedPattern: '((\d{1,3}\.){3}\d{1,3}/\d{1,2})?'
    ConstraintDescription: must be empty, or a range such as 203.0.113.0/24
  ApiScheme:
    Type: String
    Description: Whether the API's balancer has public addresses. It cannot change later.
    Default: internet-facing
    AllowedValues: [internet-facing, internal]
  AddressPrefix:
    Type: String
    Description: The first half of the VPC's /16, which must not overlap the pods' or services' range. It cannot change later.
    Default: '10.0'
    AllowedPattern: '\d{1,3}\.\d{1,3}'
    ConstraintDescription: must be two numbers such as 10.0
  Snapshots:
    Type: String
    Description: Whether the cluster document has etcd saved. Turn it off for bootstrap data of your own, or an external etcd.
    Default: 'true'
    AllowedValues: ['true', 'false']

Conditions:
  HasWorkerCidr: !Not [!Equals [!Ref WorkerCidr, '']]
  # EC2 refuses a rule that a group already has.
  HasAdminCidr: !And [!Not [!Equals [!Ref AdminCidr, '']], !Not [!Equals [!Ref AdminCidr, !Ref WorkerCidr]]]
  IsApiInternal: !Equals [!Ref ApiScheme, internal]
  HasSnapshots: !Equals [!Ref Snapshots, 'true']

Resources:
  # The VPC. Each zone has a public subnet for balancers and a NAT gateway, and a private subnet for machines.
  # The cloud controller finds the subnets for a Service's balancer by their tags.
  Vpc:
    Type: AWS::EC2::VPC
    Properties:
      CidrBlock: !Sub ${AddressPrefix}.0.0/16
      # A Node is named after its instance's private DNS name.
      EnableDnsHostnames: true
      EnableDnsSupport: true
      Tags: [{ Key: Name, Value: !Ref ClusterName }]
  InternetGateway:
    Type: AWS::EC2::InternetGateway
  InternetAttachment:
    Type: AWS::EC2::VPCGatewayAttachment
    Properties: { VpcId: !Ref Vpc, InternetGatewayId: !Ref InternetGateway }
  PublicRoutes:
    Type: AWS::EC2::RouteTable
    Properties: { VpcId: !Ref Vpc }
  PublicRouteOut:
    Type: AWS::EC2::Route
    DependsOn: InternetAttachment
    Properties: { RouteTableId: !Ref PublicRoutes, DestinationCidrBlock: 0.0.0.0/0, GatewayId: !Ref InternetGateway }

  # Zone A
  PublicSubnetA:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Vpc
      AvailabilityZone: !Select [0, !GetAZs '']
      CidrBlock: !Sub ${AddressPrefix}.0.0/20
      Tags:
        - { Key: Name, Value: !Sub '${ClusterName}-public-a' }
        - { Key: !Sub 'kubernetes.io/cluster/${ClusterName}', Value: shared }
        - { Key: kubernetes.io/role/elb, Value: '1' }
  PublicRoutingA:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: { SubnetId: !Ref PublicSubnetA, RouteTableId: !Ref PublicRoutes }
  NatAddressA:
    Type: AWS::EC2::EIP
    DependsOn: InternetAttachment
    Properties: { Domain: vpc }
  NatA:
    Type: AWS::EC2::NatGateway
    Properties: { SubnetId: !Ref PublicSubnetA, AllocationId: !GetAtt NatAddressA.AllocationId }
  PrivateSubnetA:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Vpc
      AvailabilityZone: !Select [0, !GetAZs '']
      CidrBlock: !Sub ${AddressPrefix}.64.0/18
      Tags:
        - { Key: Name, Value: !Sub '${ClusterName}-private-a' }
        - { Key: !Sub 'kubernetes.io/cluster/${ClusterName}', Value: shared }
        - { Key: kubernetes.io/role/internal-elb, Value: '1' }
  PrivateRoutesA:
    Type: AWS::EC2::RouteTable
    Properties: { VpcId: !Ref Vpc }
  PrivateRouteOutA:
    Type: AWS::EC2::Route
    Properties: { RouteTableId: !Ref PrivateRoutesA, DestinationCidrBlock: 0.0.0.0/0, NatGatewayId: !Ref NatA }
  PrivateRoutingA:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: { SubnetId: !Ref PrivateSubnetA, RouteTableId: !Ref PrivateRoutesA }

  # Zone B
  PublicSubnetB:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Vpc
      AvailabilityZone: !Select [1, !GetAZs '']
      CidrBlock: !Sub ${AddressPrefix}.16.0/20
      Tags:
        - { Key: Name, Value: !Sub '${ClusterName}-public-b' }
        - { Key: !Sub 'kubernetes.io/cluster/${ClusterName}', Value: shared }
        - { Key: kubernetes.io/role/elb, Value: '1' }
  PublicRoutingB:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: { SubnetId: !Ref PublicSubnetB, RouteTableId: !Ref PublicRoutes }
  NatAddressB:
    Type: AWS::EC2::EIP
    DependsOn: InternetAttachment
    Properties: { Domain: vpc }
  NatB:
    Type: AWS::EC2::NatGateway
    Properties: { SubnetId: !Ref PublicSubnetB, AllocationId: !GetAtt NatAddressB.AllocationId }
  PrivateSubnetB:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Vpc
      AvailabilityZone: !Select [1, !GetAZs '']
      CidrBlock: !Sub ${AddressPrefix}.128.0/18
      Tags:
        - { Key: Name, Value: !Sub '${ClusterName}-private-b' }
        - { Key: !Sub 'kubernetes.io/cluster/${ClusterName}', Value: shared }
        - { Key: kubernetes.io/role/internal-elb, Value: '1' }
  PrivateRoutesB:
    Type: AWS::EC2::RouteTable
    Properties: { VpcId: !Ref Vpc }
  PrivateRouteOutB:
    Type: AWS::EC2::Route
    Properties: { RouteTableId: !Ref PrivateRoutesB, DestinationCidrBlock: 0.0.0.0/0, NatGatewayId: !Ref NatB }
  PrivateRoutingB:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: { SubnetId: !Ref PrivateSubnetB, RouteTableId: !Ref PrivateRoutesB }

  # Zone C
  PublicSubnetC:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Vpc
      AvailabilityZone: !Select [2, !GetAZs '']
      CidrBlock: !Sub ${AddressPrefix}.32.0/20
      Tags:
        - { Key: Name, Value: !Sub '${ClusterName}-public-c' }
        - { Key: !Sub 'kubernetes.io/cluster/${ClusterName}', Value: shared }
        - { Key: kubernetes.io/role/elb, Value: '1' }
  PublicRoutingC:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: { SubnetId: !Ref PublicSubnetC, RouteTableId: !Ref PublicRoutes }
  NatAddressC:
    Type: AWS::EC2::EIP
    DependsOn: InternetAttachment
    Properties: { Domain: vpc }
  NatC:
    Type: AWS::EC2::NatGateway
    Properties: { SubnetId: !Ref PublicSubnetC, AllocationId: !GetAtt NatAddressC.AllocationId }
  PrivateSubnetC:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Vpc
      AvailabilityZone: !Select [2, !GetAZs '']
      CidrBlock: !Sub ${AddressPrefix}.192.0/18
      Tags:
        - { Key: Name, Value: !Sub '${ClusterName}-private-c' }
        - { Key: !Sub 'kubernetes.io/cluster/${ClusterName}', Value: shared }
        - { Key: kubernetes.io/role/internal-elb, Value: '1' }
  PrivateRoutesC:
    Type: AWS::EC2::RouteTable
    Properties: { VpcId: !Ref Vpc }
  PrivateRouteOutC:
    Type: AWS::EC2::Route
    Properties: { RouteTableId: !Ref PrivateRoutesC, DestinationCidrBlock: 0.0.0.0/0, NatGatewayId: !Ref NatC }
  PrivateRoutingC:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties: { SubnetId: !Ref PrivateSubnetC, RouteTableId: !Ref PrivateRoutesC }

  # Every machine is in NodeGroup, masters too. Its rules pass any pod network that wraps its packets, and leave out etcd.
  NodeGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: Traffic between the machines of a cluster
      VpcId: !Ref Vpc
      Tags: [{ Key: Name, Value: !Sub '${ClusterName}-node' }]
  NodeTcpBelowEtcd:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: !Ref NodeGroup
      SourceSecurityGroupId: !Ref NodeGroup
      IpProtocol: tcp
      FromPort: 0
      ToPort: 2378
  NodeTcpAboveEtcd:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: !Ref NodeGroup
      SourceSecurityGroupId: !Ref NodeGroup
      IpProtocol: tcp
      FromPort: 2381
      ToPort: 65535
  NodeUdp:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: !Ref NodeGroup
      SourceSecurityGroupId: !Ref NodeGroup
      IpProtocol: udp
      FromPort: 0
      ToPort: 65535
  NodeIcmp:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: !Ref NodeGroup
      SourceSecurityGroupId: !Ref NodeGroup
      IpProtocol: icmp
      FromPort: -1
      ToPort: -1
  NodeIpInIp:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: !Ref NodeGroup
      SourceSecurityGroupId: !Ref NodeGroup
      IpProtocol: '4'
  NodeIpsec:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: !Ref NodeGroup
      SourceSecurityGroupId: !Ref NodeGroup
      IpProtocol: '50'

  ControlPlaneGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: The API from its balancer, and etcd between masters
      VpcId: !Ref Vpc
      SecurityGroupIngress: [{ SourceSecurityGroupId: !Ref ApiGroup, IpProtocol: tcp, FromPort: 6443, ToPort: 6443 }]
      Tags: [{ Key: Name, Value: !Sub '${ClusterName}-controlplane' }]
  ControlPlaneEtcd:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: !Ref ControlPlaneGroup
      SourceSecurityGroupId: !Ref ControlPlaneGroup
      IpProtocol: tcp
      FromPort: 2379
      ToPort: 2380

  # The cloud controller writes Services' rules into the group with the cluster's tag, and fails if a machine has two.
  LbGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: Rules that the cloud controller adds for Services
      VpcId: !Ref Vpc
      Tags:
        - { Key: Name, Value: !Sub '${ClusterName}-lb' }
        - { Key: !Sub 'kubernetes.io/cluster/${ClusterName}', Value: owned }

  # The API's balancer. No part of it has the cluster's tag, so the masters' role cannot change it.
  ApiGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: Who may reach the API
      VpcId: !Ref Vpc
      # Machines reach a public balancer through their NAT gateway.
      SecurityGroupIngress: !If
        - IsApiInternal
        - - { CidrIp: !Sub '${AddressPrefix}.0.0/16', IpProtocol: tcp, FromPort: 6443, ToPort: 6443 }
        - - { CidrIp: !Sub '${NatAddressA}/32', IpProtocol: tcp, FromPort: 6443, ToPort: 6443 }
          - { CidrIp: !Sub '${NatAddressB}/32', IpProtocol: tcp, FromPort: 6443, ToPort: 6443 }
          - { CidrIp: !Sub '${NatAddressC}/32', IpProtocol: tcp, FromPort: 6443, ToPort: 6443 }
      Tags: [{ Key: Name, Value: !Sub '${ClusterName}-api' }]
  ApiFromWorker:
    Type: AWS::EC2::SecurityGroupIngress
    Condition: HasWorkerCidr
    Properties: { GroupId: !Ref ApiGroup, CidrIp: !Ref WorkerCidr, IpProtocol: tcp, FromPort: 6443, ToPort: 6443 }
  ApiFromAdmin:
    Type: AWS::EC2::SecurityGroupIngress
    Condition: HasAdminCidr
    Properties: { GroupId: !Ref ApiGroup, CidrIp: !Ref AdminCidr, IpProtocol: tcp, FromPort: 6443, ToPort: 6443 }
  ApiBalancer:
    Type: AWS::ElasticLoadBalancingV2::LoadBalancer
    DependsOn: InternetAttachment
    Properties:
      # kubeadm refuses a host name with capitals, which a generated name has. This name ends as the stack's id does.
      Name: !Join ['-', [millwright-api, !Select [4, !Split ['-', !Select [2, !Split ['/', !Ref AWS::StackId]]]]]]
      Type: network
      Scheme: !Ref ApiScheme
      SecurityGroups: [!Ref ApiGroup]
      Subnets: !If
        - IsApiInternal
        - [!Ref PrivateSubnetA, !Ref PrivateSubnetB, !Ref PrivateSubnetC]
        - [!Ref PublicSubnetA, !Ref PublicSubnetB, !Ref PublicSubnetC]
      LoadBalancerAttributes:
        # The first master must be reachable from all three zones.
        - { Key: load_balancing.cross_zone.enabled, Value: 'true' }
      Tags: [{ Key: Name, Value: !Sub '${ClusterName}-api' }]
  ApiTargets:
    Type: AWS::ElasticLoadBalancingV2::TargetGroup
    Properties:
      VpcId: !Ref Vpc
      TargetType: instance
      Protocol: TCP
      Port: 6443
      # An API server listens before it can serve, and some releases of kubeadm give the balancer only 60 s.
      HealthCheckProtocol: HTTPS
      HealthCheckPath: /readyz
      HealthCheckIntervalSeconds: 5
      HealthCheckTimeoutSeconds: 4
      HealthyThresholdCount: 2
      UnhealthyThresholdCount: 2
      TargetGroupAttributes:
        # A master calls the API through the balancer, which fails if the master is its own target and keeps its address.
        - { Key: preserve_client_ip.enabled, Value: 'false' }
        # Clients lose their connections to a leaving master when Millwright's default drain ends, so none hangs on it.
        - { Key: deregistration_delay.timeout_seconds, Value: '20' }
        - { Key: deregistration_delay.connection_termination.enabled, Value: 'true' }
  ApiListener:
    Type: AWS::ElasticLoadBalancingV2::Listener
    Properties:
      LoadBalancerArn: !Ref ApiBalancer
      Protocol: TCP
      Port: 6443
      DefaultActions: [{ Type: forward, TargetGroupArn: !Ref ApiTargets }]

  SnapshotBucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration: [{ ServerSideEncryptionByDefault: { SSEAlgorithm: AES256 } }]
      # The parts of an upload that a worker never finished are billed, and no listing of objects shows them.
      LifecycleConfiguration:
        Rules: [{ Status: Enabled, Prefix: '', AbortIncompleteMultipartUpload: { DaysAfterInitiation: 1 } }]
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
  SnapshotBucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref SnapshotBucket
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
          - Sid: TlsOnly
            Effect: Deny
            Principal: '*'
            Action: s3:*
            Resource: [!GetAtt SnapshotBucket.Arn, !Sub '${SnapshotBucket.Arn}/*']
            Condition:
              Bool:
                aws:SecureTransport: 'false'

  # WorkerPolicy and both policies named bootstrap-data are what `millwright iam-policy` prints. A test compares them.
  NodeRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub ${ClusterName}-node-role
      AssumeRolePolicyDocument:
        Version: '2012-10-17'
        Statement: [{ Effect: Allow, Action: 'sts:AssumeRole', Principal: { Service: ec2.amazonaws.com } }]
      Policies:
        - PolicyName: bootstrap-data
          PolicyDocument:
            Version: '2012-10-17'
            Statement:
              - Sid: Secrets
                Effect: Allow
                Action:
                  - secretsmanager:DeleteSecret
                  - secretsmanager:GetSecretValue
                Resource:
                  - !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:*:secret:aws.cluster.x-k8s.io/millwright/${ClusterName}/*
                Condition:
                  StringEquals:
                    aws:ResourceTag/sigs.k8s.io/cluster-api-provider-aws/role: node
  NodeProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      InstanceProfileName: !Sub ${ClusterName}-node-profile
      Roles: [!Ref NodeRole]

  MasterRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub ${ClusterName}-master-role
      AssumeRolePolicyDocument:
        Version: '2012-10-17'
        Statement: [{ Effect: Allow, Action: 'sts:AssumeRole', Principal: { Service: ec2.amazonaws.com } }]
      Policies:
        - PolicyName: bootstrap-data
          PolicyDocument:
            Version: '2012-10-17'
            Statement:
              - Sid: Secrets
                Effect: Allow
                Action:
                  - secretsmanager:DeleteSecret
                  - secretsmanager:GetSecretValue
                Resource:
                  - !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:*:secret:aws.cluster.x-k8s.io/millwright/${ClusterName}/*
                Condition:
                  StringEquals:
                    aws:ResourceTag/sigs.k8s.io/cluster-api-provider-aws/role: control-plane
        # This policy is JSON text, because CloudFormation cannot otherwise put the cluster's name into a key.
        - PolicyName: cloud-controller
          PolicyDocument: !Sub |
            {
              "Version": "2012-10-17",
              "Statement": [
                {
                  "Sid": "Look",
                  "Effect": "Allow",
                  "Action": [
                    "ec2:DescribeAvailabilityZones",
                    "ec2:DescribeInstanceTopology",
                    "ec2:DescribeInstances",
                    "ec2:DescribeRegions",
                    "ec2:DescribeRouteTables",
                    "ec2:DescribeSecurityGroups",
                    "ec2:DescribeSubnets",
                    "ec2:DescribeVpcs",
                    "elasticloadbalancing:DescribeListeners",
                    "elasticloadbalancing:DescribeLoadBalancerAttributes",
                    "elasticloadbalancing:DescribeLoadBalancerPolicies",
                    "elasticloadbalancing:DescribeLoadBalancers",
                    "elasticloadbalancing:DescribeTargetGroupAttributes",
                    "elasticloadbalancing:DescribeTargetGroups",
                    "elasticloadbalancing:DescribeTargetHealth"
                  ],
                  "Resource": ["*"]
                },
                {
                  "Sid": "MakeBalancers",
                  "Effect": "Allow",
                  "Action": ["elasticloadbalancing:CreateLoadBalancer", "elasticloadbalancing:CreateTargetGroup"],
                  "Resource": ["*"],
                  "Condition": { "StringEquals": { "aws:RequestTag/kubernetes.io/cluster/${ClusterName}": "owned" } }
                },
                {
                  "Sid": "TagNewBalancers",
                  "Effect": "Allow",
                  "Action": ["elasticloadbalancing:AddTags"],
                  "Resource": ["*"],
                  "Condition": {
                    "StringEquals": {
                      "elasticloadbalancing:CreateAction": ["CreateListener", "CreateLoadBalancer", "CreateTargetGroup"]
                    }
                  }
                },
                {
                  "Sid": "MakeGroups",
                  "Effect": "Allow",
                  "Action": ["ec2:CreateSecurityGroup"],
                  "Resource": ["arn:${AWS::Partition}:ec2:${AWS::Region}:*:security-group/*"],
                  "Condition": { "StringEquals": { "aws:RequestTag/kubernetes.io/cluster/${ClusterName}": "owned" } }
                },
                {
                  "Sid": "MakeGroupsHere",
                  "Effect": "Allow",
                  "Action": ["ec2:CreateSecurityGroup"],
                  "Resource": ["arn:${AWS::Partition}:ec2:${AWS::Region}:*:vpc/${Vpc}"]
                },
                {
                  "Sid": "TagNewGroups",
                  "Effect": "Allow",
                  "Action": ["ec2:CreateTags"],
                  "Resource": ["arn:${AWS::Partition}:ec2:${AWS::Region}:*:security-group/*"],
                  "Condition": { "StringEquals": { "ec2:CreateAction": "CreateSecurityGroup" } }
                },
                {
                  "Sid": "ManageGroups",
                  "Effect": "Allow",
                  "Action": [
                    "ec2:AuthorizeSecurityGroupIngress",
                    "ec2:CreateTags",
                    "ec2:DeleteSecurityGroup",
                    "ec2:RevokeSecurityGroupIngress"
                  ],
                  "Resource": ["arn:${AWS::Partition}:ec2:${AWS::Region}:*:security-group/*"],
                  "Condition": { "StringEquals": { "aws:ResourceTag/kubernetes.io/cluster/${ClusterName}": "owned" } }
                },
                {
                  "Sid": "ManageBalancers",
                  "Effect": "Allow",
                  "Action": [
                    "elasticloadbalancing:AddTags",
                    "elasticloadbalancing:ApplySecurityGroupsToLoadBalancer",
                    "elasticloadbalancing:AttachLoadBalancerToSubnets",
                    "elasticloadbalancing:ConfigureHealthCheck",
                    "elasticloadbalancing:CreateListener",
                    "elasticloadbalancing:CreateLoadBalancerListeners",
                    "elasticloadbalancing:CreateLoadBalancerPolicy",
                    "elasticloadbalancing:DeleteListener",
                    "elasticloadbalancing:DeleteLoadBalancer",
                    "elasticloadbalancing:DeleteLoadBalancerListeners",
                    "elasticloadbalancing:DeleteTargetGroup",
                    "elasticloadbalancing:DeregisterInstancesFromLoadBalancer",
                    "elasticloadbalancing:DeregisterTargets",
                    "elasticloadbalancing:DetachLoadBalancerFromSubnets",
                    "elasticloadbalancing:ModifyListener",
                    "elasticloadbalancing:ModifyLoadBalancerAttributes",
                    "elasticloadbalancing:ModifyTargetGroup",
                    "elasticloadbalancing:ModifyTargetGroupAttributes",
                    "elasticloadbalancing:RegisterInstancesWithLoadBalancer",
                    "elasticloadbalancing:RegisterTargets",
                    "elasticloadbalancing:SetLoadBalancerPoliciesForBackendServer",
                    "elasticloadbalancing:SetLoadBalancerPoliciesOfListener",
                    "elasticloadbalancing:SetSecurityGroups"
                  ],
                  "Resource": ["*"],
                  "Condition": { "StringEquals": { "aws:ResourceTag/kubernetes.io/cluster/${ClusterName}": "owned" } }
                }
              ]
            }
        # The driver's own tag does not say which cluster a volume belongs to.
        - PolicyName: ebs-csi-driver
          PolicyDocument:
            Version: '2012-10-17'
            Statement:
              - Sid: Look
                Effect: Allow
                Action:
                  - ec2:DescribeAvailabilityZones
                  - ec2:DescribeInstanceTypes
                  - ec2:DescribeInstances
                  - ec2:DescribeSnapshots
                  - ec2:DescribeTags
                  - ec2:DescribeVolumeStatus
                  - ec2:DescribeVolumes
                  - ec2:DescribeVolumesModifications
                Resource: ['*']
              - Sid: MakeVolumes
                Effect: Allow
                Action:
                  - ec2:CreateVolume
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:volume/*
                Condition:
                  StringEquals:
                    aws:RequestTag/ebs.csi.aws.com/cluster: 'true'
              - Sid: MakeSnapshots
                Effect: Allow
                Action:
                  - ec2:CreateSnapshot
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:snapshot/*
                Condition:
                  StringEquals:
                    aws:RequestTag/ebs.csi.aws.com/cluster: 'true'
              - Sid: TagNew
                Effect: Allow
                Action:
                  - ec2:CreateTags
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:snapshot/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:volume/*
                Condition:
                  StringEquals:
                    ec2:CreateAction: [CreateSnapshot, CreateVolume]
              - Sid: ManageVolumes
                Effect: Allow
                Action:
                  - ec2:AttachVolume
                  - ec2:CreateSnapshot
                  - ec2:DeleteVolume
                  - ec2:DetachVolume
                  - ec2:ModifyVolume
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:volume/*
                Condition:
                  StringEquals:
                    aws:ResourceTag/ebs.csi.aws.com/cluster: 'true'
              - Sid: ManageSnapshots
                Effect: Allow
                Action:
                  - ec2:CreateVolume
                  - ec2:DeleteSnapshot
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:snapshot/*
                Condition:
                  StringEquals:
                    aws:ResourceTag/ebs.csi.aws.com/cluster: 'true'
              - Sid: AttachHere
                Effect: Allow
                Action:
                  - ec2:AttachVolume
                  - ec2:DetachVolume
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*
                Condition:
                  StringEquals:
                    aws:ResourceTag/millwright/cluster: !Ref ClusterName
  MasterProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      InstanceProfileName: !Sub ${ClusterName}-master-profile
      Roles: [!Ref MasterRole]

  WorkerPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Lets Millwright's worker manage the machines, keys and snapshots of one cluster
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
          - Sid: Look
            Effect: Allow
            Action:
              - ec2:DescribeAddresses
              - ec2:DescribeAvailabilityZones
              - ec2:DescribeHosts
              - ec2:DescribeImages
              - ec2:DescribeInstanceStatus
              - ec2:DescribeInstanceTypeOfferings
              - ec2:DescribeInstanceTypes
              - ec2:DescribeInstances
              - ec2:DescribeInternetGateways
              - ec2:DescribeKeyPairs
              - ec2:DescribeNetworkInterfaces
              - ec2:DescribeSecurityGroups
              - ec2:DescribeSpotInstanceRequests
              - ec2:DescribeSubnets
              - ec2:DescribeVolumes
              - ec2:DescribeVpcs
              - elasticloadbalancing:DescribeLoadBalancers
              - elasticloadbalancing:DescribeTargetGroups
              - elasticloadbalancing:DescribeTargetHealth
              - iam:GetInstanceProfile
              - secretsmanager:ListSecrets
              - ssm:DescribeParameters
            Resource: ['*']
          - Sid: Make
            Effect: Allow
            Action:
              - ec2:RunInstances
            Resource:
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*
            Condition:
              StringLike:
                aws:RequestTag/millwright/cluster: !Ref ClusterName
          - Sid: Tag
            Effect: Allow
            Action:
              - ec2:CreateTags
            Resource: ['*']
            Condition:
              StringEquals:
                ec2:CreateAction:
                  - AllocateAddress
                  - AllocateHosts
                  - RunInstances
          - Sid: LaunchWith
            Effect: Allow
            Action:
              - ec2:RunInstances
            Resource:
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:capacity-reservation/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:image/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:key-pair/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:network-interface/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:placement-group/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:security-group/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:snapshot/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:spot-instances-request/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:subnet/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:volume/*
          - Sid: Manage
            Effect: Allow
            Action:
              - ec2:CreateTags
              - ec2:DeleteTags
              - ec2:DescribeInstanceAttribute
              - ec2:GetConsoleOutput
              - ec2:ModifyInstanceMetadataOptions
              - ec2:ModifyNetworkInterfaceAttribute
              - ec2:StopInstances
              - ec2:TerminateInstances
            Resource:
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:instance/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:network-interface/*
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:volume/*
            Condition:
              StringLike:
                aws:ResourceTag/millwright/cluster: !Ref ClusterName
          - Sid: Data
            Effect: Allow
            Action:
              - secretsmanager:CreateSecret
              - secretsmanager:DeleteSecret
              - secretsmanager:TagResource
            Resource:
              - !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:*:secret:aws.cluster.x-k8s.io/millwright/${ClusterName}/*
          - Sid: ClusterKeys
            Effect: Allow
            Action:
              - secretsmanager:CreateSecret
              - secretsmanager:DeleteSecret
              - secretsmanager:DescribeSecret
              - secretsmanager:GetSecretValue
              - secretsmanager:PutSecretValue
              - secretsmanager:RestoreSecret
              - secretsmanager:TagResource
            Resource:
              - !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:*:secret:millwright/keys/${ClusterName}/authorities*
          - Sid: Snapshots
            Effect: Allow
            Action:
              - s3:AbortMultipartUpload
              - s3:DeleteObject
              - s3:DeleteObjectVersion
              - s3:GetObject
              - s3:PutObject
            Resource:
              - !Sub arn:${AWS::Partition}:s3:::${SnapshotBucket}/${ClusterName}/*
          - Sid: SnapshotList
            Effect: Allow
            Action:
              - s3:ListBucket
              - s3:ListBucketMultipartUploads
              - s3:ListBucketVersions
            Resource:
              - !Sub arn:${AWS::Partition}:s3:::${SnapshotBucket}
          - Sid: PassRole
            Effect: Allow
            Action:
              - iam:PassRole
            Resource:
              - !GetAtt MasterRole.Arn
              - !GetAtt NodeRole.Arn
            Condition:
              StringLike:
                iam:PassedToService: ec2.amazonaws.com*
          - Sid: Balancers
            Effect: Allow
            Action:
              - elasticloadbalancing:DeregisterTargets
              - elasticloadbalancing:RegisterTargets
            Resource:
              - !Ref ApiTargets
          - Sid: Spot
            Effect: Allow
            Action:
              - iam:CreateServiceLinkedRole
            Resource: ['*']
            Condition:
              StringEquals:
                iam:AWSServiceName: spot.amazonaws.com
          - Sid: DiskKeys
            Effect: Allow
            Action:
              - kms:CreateGrant
              - kms:Decrypt
              - kms:DescribeKey
              - kms:GenerateDataKey*
              - kms:ReEncrypt*
            Resource:
              - !Sub arn:${AWS::Partition}:kms:${AWS::Region}:*:key/*
            Condition:
              StringLike:
                kms:ViaService: !Sub ec2.${AWS::Region}.amazonaws.com*
          - Sid: Groups
            Effect: Allow
            Action:
              - ec2:ModifyNetworkInterfaceAttribute
            Resource:
              - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:security-group/*

Outputs:
  Cluster:
    Description: The cluster document. Save it as network.json.
    Value: !Join
      - ' '
      - - !Sub >-
          { "cluster": {
          "name": "${ClusterName}",
          "region": "${AWS::Region}",
          "subnets": [{ "id": "${PrivateSubnetA}" }, { "id": "${PrivateSubnetB}" }, { "id": "${PrivateSubnetC}" }],
          "securityGroups": { "controlplane": "${ControlPlaneGroup}", "node": "${NodeGroup}", "lb": "${LbGroup}" },
          "controlPlaneTargetGroups": [{ "arn": "${ApiTargets}", "port": 6443 }],
        - !If [HasSnapshots, !Sub '"snapshots": { "s3Uri": "s3://${SnapshotBucket}" },', '']
        - !Sub '"kubernetes": { "endpoint": "${ApiBalancer.DNSName}:6443" } } }'
  WorkerPolicy:
    Description: Attach this policy to the worker's role.
    Value: !Ref WorkerPolicy
  SnapshotBucket:
    Description: A bucket for snapshots of etcd, which outlives the stack.
    Value: !Ref SnapshotBucket
